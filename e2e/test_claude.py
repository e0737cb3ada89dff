import json

import pytest
from checks import check_run
from task import DONE, TASK, Model, check_project, whole_task, write_project

from ctxplan.testing import Emulator, ToolCall

HEADLESS = ["--permission-mode", "manual", "--allowedTools", "Bash", "Read", "Agent", "mcp__ctxplan__ctxplan_restore"]


def shell(command):
    return ToolCall("Bash", {"command": command})


@pytest.fixture(autouse=True)
def claude(box):
    quiet = ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER")
    box.use("claude", ANTHROPIC_API_KEY="dummy", **dict.fromkeys(quiet, "1"))
    write_project(box.project)


def point_at(box, url):
    """In the settings file, which beats the environment."""
    box.save(".claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": url}}))


def test_long_task_with_bound_thinking(box):
    emulator = Emulator(model := Model(whole_task(shell)))
    with emulator.serve() as url:
        point_at(box, url)
        done = box.run("claude", "-p", TASK, *HEADLESS)
    assert done.stdout.strip() == DONE
    assert emulator.spec(model.steps[-1].model).bound_thinking and len(model.steps[-1].of("thinking")) > 30
    assert not any(call.thinking_dropped for call in emulator.calls)
    check_project(box.project)
    check_run(box, emulator, model)
