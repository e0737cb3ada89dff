import json

import pytest
from checks import check_calls, check_run
from task import DONE, TASK, Model, check_project, whole_task, write_project
from terminal import Terminal

from ctxplan.testing import ToolCall

COMPATIBLE = {"npm": "@ai-sdk/openai-compatible", "models": {"qwen3-coder": {}}}


def shell(command):
    return ToolCall("bash", {"command": command, "description": "Run a command"})


@pytest.fixture(autouse=True)
def opencode(box):
    quiet = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    box.use("opencode", **{f"OPENCODE_DISABLE_{name}": "1" for name in quiet})
    write_project(box.project)


def point_at(box, url, name, provider):
    """With a comment and a variable, as people write it."""
    box.environ["MY_GATEWAY"] = url
    options = {"baseURL": "{env:MY_GATEWAY}/v1", "apiKey": "dummy"}
    settings = {"$schema": "https://opencode.ai/config.json", "provider": {name: {**provider, "options": options}}}
    box.save(".config/opencode/opencode.jsonc", f"// My settings\n{json.dumps(settings | {'share': 'disabled'})}")


@pytest.mark.parametrize(
    ("name", "provider", "protocol"),
    [
        ("local/qwen3-coder", COMPATIBLE, "chat"),
        ("anthropic/claude-sonnet-5-5", {}, "anthropic"),
        ("openai/gpt-5.2", {}, "responses"),
    ],
    ids=["chat", "messages", "responses"],
)
def test_long_task(box, name, provider, protocol):
    emulator = box.emulator(model := Model(whole_task(shell)))
    with emulator.serve() as url:
        point_at(box, url, name.partition("/")[0], provider)
        done = box.run("opencode", "run", "--pure", "-m", name, TASK)
    assert done.stdout.strip().endswith(DONE)
    assert model.asides and model.steps[0].protocol == protocol
    check_project(box.project)
    check_run(box, emulator, model)


def test_it_compacts_by_itself(box):
    """Its request for a summary is one flattened transcript."""
    emulator = box.emulator(model := Model(whole_task(shell, modules=10)), 1_000_000)
    with emulator.serve() as url:
        limited = {"qwen3-coder": {"limit": {"context": 30_000, "output": 2000}}}
        point_at(box, url, "local", COMPATIBLE | {"models": limited})
        box.run("opencode", "run", "--pure", "-m", "local/qwen3-coder", TASK)
    assert any("part3.py" in prompt.text and not prompt.tools for prompt in model.summaries + model.asides)
    check_project(box.project, 10)
    check_calls(box, emulator, model, client_edits=1)


def test_in_a_terminal(box):
    emulator = box.emulator(model := Model(whole_task(shell, modules=2)))
    with emulator.serve() as url:
        point_at(box, url, "local", COMPATIBLE)
        with Terminal(box) as terminal:
            terminal.run("opencode", "--pure", "-m", "local/qwen3-coder")
            terminal.wait_for("Ask anything")
            terminal.converse(TASK, DONE)
            terminal.quit("/exit")
    check_project(box.project, 2)
    check_calls(box, emulator, model)
