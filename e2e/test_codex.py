import json

import pytest
from checks import check_run
from task import DONE, TASK, Model, check_project, whole_task, write_project

from ctxplan.testing import ToolCall

QUIET = """\
check_for_update_on_startup = false
sandbox_mode = "danger-full-access"
approval_policy = "never"
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"
features = { plugins = false, remote_plugin = false, apps = false, daemon_updates = false, in_app_updates = false }
"""
BUILT_IN = 'openai_base_url = "{}/v1"'
GATEWAY = """\
model_provider = "gateway"
model_providers.gateway = {{ name = "Gateway", base_url = "{}/v1", env_key = "CODEX_API_KEY", wire_api = "responses" }}
"""


def script_shell(command):
    """The default model runs commands from JavaScript, in a custom tool."""
    return ToolCall("exec", f"text((await tools.exec_command({json.dumps({'cmd': command, 'login': False})})).output)")


def plain_shell(command):
    return ToolCall("exec_command", {"cmd": command, "login": False})


@pytest.fixture(autouse=True)
def codex(box):
    box.use("codex", CODEX_API_KEY="dummy")
    write_project(box.project)


def point_at(box, url, provider=BUILT_IN, more=""):
    trust = f'\n{more}\n[projects."{box.project}"]\ntrust_level = "trusted"\n'
    box.save(".codex/config.toml", QUIET + provider.format(url) + trust)


def test_long_task_with_the_default_model(box):
    emulator = box.emulator(model := Model(whole_task(script_shell)))
    with emulator.serve() as url:
        point_at(box, url)
        done = box.run("codex", "exec", TASK)
    assert done.stdout.strip() == DONE
    assert "tools" not in emulator.calls[0].body and emulator.calls[0].body["input"][0]["type"] == "additional_tools"
    check_project(box.project)
    check_run(box, emulator, model)


def test_long_task_with_function_tools_and_a_gateway(box):
    emulator = box.emulator(model := Model(whole_task(plain_shell)))
    with emulator.serve() as url:
        point_at(box, url, GATEWAY)
        box.run("codex", "exec", "-c", 'model="gpt-5.5"', TASK)
    check_project(box.project)
    check_run(box, emulator, model)
