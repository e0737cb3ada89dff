import json

import pytest
from checks import check_calls, check_run
from task import DONE, TASK, Model, check_project, whole_task, write_project
from terminal import Terminal

from ctxplan.testing import ToolCall

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
    "tools": {"shell": {"enableInteractiveShell": False}},  # on a busy computer, its pty can lose a quick output
}
GEMINI = ["gemini", "--yolo", "-m", "gemini-3.1-pro-preview"]


def shell(command):
    return ToolCall("run_shell_command", {"command": command})


@pytest.fixture(autouse=True)
def gemini(box):
    box.use("gemini", GEMINI_API_KEY="dummy", GEMINI_CLI_TRUST_WORKSPACE="true")
    box.save(".gemini/settings.json", json.dumps(SETTINGS))
    write_project(box.project)


def test_long_task(box):
    emulator = box.emulator(model := Model(whole_task(shell)))
    with emulator.serve() as url:
        box.save(".gemini/.env", f"GOOGLE_GEMINI_BASE_URL={url}\n")
        done = box.run(*GEMINI, "-p", TASK)
    assert done.stdout.strip().endswith(DONE)
    assert model.asides and not any("ctx_" in prompt.text for prompt in model.asides)  # its checks for loops
    check_project(box.project)
    check_run(box, emulator, model)


def test_in_a_terminal(box):
    emulator = box.emulator(model := Model(whole_task(shell, modules=2)))
    with emulator.serve() as url:
        box.environ["GOOGLE_GEMINI_BASE_URL"] = url
        with Terminal(box) as terminal:
            terminal.run(*GEMINI)
            terminal.wait_for("Type your message")
            terminal.converse(TASK, DONE)
            terminal.quit("/quit")
    check_project(box.project, 2)
    check_calls(box, emulator, model)
