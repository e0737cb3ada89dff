import json

import pytest
from checks import check_run
from task import DONE, TASK, Model, check_project, whole_task, write_project

from ctxplan.testing import ToolCall

SETTINGS = {
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    "privacy": {"usageStatisticsEnabled": False},
    "general": {"enableAutoUpdate": False},
}
GEMINI = ["gemini", "--yolo", "-m", "gemini-3.1-pro-preview", "-p", TASK]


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
        done = box.run(*GEMINI)
    assert done.stdout.strip().endswith(DONE)
    check_project(box.project)
    check_run(box, emulator, model)
