import json

import pytest
from checks import check_calls, check_run
from sandbox import CTXPLAN, free_port
from task import DONE, RESTORE, TASK, Model, check_project, count_rows, raise_limits, steps, whole_task, write_project
from terminal import Terminal

from ctxplan.testing import ToolCall, Turn

OVER_MCP = f"mcp__ctxplan__{RESTORE}"
HEADLESS = ["--permission-mode", "manual", "--allowedTools", "Bash", "Read", "Agent", OVER_MCP]
WINDOW = 70_000  # its tools and system prompt take 17,000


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
    emulator = box.emulator(model := Model(whole_task(shell)), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        done = box.run("claude", "-p", TASK, *HEADLESS)
    assert done.stdout.strip() == DONE
    assert emulator.spec(model.steps[-1].model).bound_thinking
    assert all(prompt.of("thinking") for prompt in model.steps[1:10])
    assert all(call.body["system"][0]["text"].startswith("x-anthropic-billing-header") for call in emulator.calls)
    reported = [call.thinking_dropped for trace in box.traces() for call in trace.model_calls]
    assert reported == [call.thinking_dropped for call in emulator.calls]
    check_project(box.project)
    check_run(box, emulator, model)


def test_a_sub_agent(box):
    brief = {"description": "Count rows", "prompt": "Count the rows of night 2.", "run_in_background": False}
    delegate = [Turn(calls=[ToolCall("Agent", brief)])]
    script = steps(delegate, count_rows(shell, 2), ["Counted."], whole_task(shell))
    emulator = box.emulator(model := Model(script), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        box.run("claude", "-p", TASK, *HEADLESS)
    assert sum("x-claude-code-agent-id" in call.headers for call in emulator.calls) == 4
    check_project(box.project, nights=(0, 1, 2))
    check_run(box, emulator, model)


def test_continue_keeps_the_layout(box):
    emulator = box.emulator(model := Model(steps(whole_task(shell), count_rows(shell, 2), [DONE])), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        box.run("claude", "-p", TASK, *HEADLESS)
        first = len(emulator.calls)
        box.run("claude", "--continue", "-p", "Now night 2.", *HEADLESS)
    assert emulator.calls[first].usage.cache_read == emulator.calls[first - 1].usage.prompt
    check_project(box.project, nights=(0, 1, 2))
    check_run(box, emulator, model)


def test_continue_a_conversation_begun_without_us(box):
    """Its thinking is bound to tools that lack ours, so nothing can be removed until an epoch."""
    script = steps(
        raise_limits(shell, range(3)), [DONE], raise_limits(shell, range(3, 20)), count_rows(shell, 0), [DONE]
    )
    emulator = box.emulator(model := Model(script), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        assert box.direct("claude", "-p", TASK, *HEADLESS).returncode == 0
        first = len(emulator.calls)
        box.run("claude", "--continue", "-p", "Go on.", *HEADLESS)
    assert emulator.calls[first].usage.cache_read == emulator.calls[first - 1].usage.prompt
    assert RESTORE not in emulator.calls[first].prompt.tools and RESTORE in model.steps[-1].tools
    check_project(box.project, nights=(0,))
    check_run(box, emulator, model)


def test_a_killed_and_restarted_proxy(box):
    model, port, proxies = Model(whole_task(shell)), free_port(), []

    def serve():
        proxies.append(box.start([*CTXPLAN, "serve", "--port", str(port), "--upstream", url]))
        assert "listening" in proxies[-1].stdout.readline()

    def dying(prompt):
        """The proxy dies with a request under way, once in a hidden round and once after an epoch."""
        if (len(model.steps), len(proxies)) not in ((2, 1), (44, 2)):
            return model(prompt)
        proxies[-1].kill()
        proxies[-1].communicate()
        serve()
        return "This reply reaches nobody."

    emulator = box.emulator(dying, WINDOW)
    with emulator.serve() as url:
        serve()
        point_at(box, f"http://127.0.0.1:{port}")
        try:
            done = box.run("claude", "-p", TASK, *HEADLESS)
        finally:
            proxies[-1].terminate()
            proxies[-1].communicate()
    assert len(proxies) == 3 and "is ctxplan already" in done.stderr
    check_project(box.project)
    check_run(box, emulator, model)


def test_compacting_a_history_that_has_outgrown_the_window(box):
    script = steps(whole_task(shell, modules=34), count_rows(shell, 2), [DONE])
    emulator = box.emulator(model := Model(script), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        box.run("claude", "-p", TASK, *HEADLESS)
        box.run("claude", "--continue", "-p", "/compact", *HEADLESS)
        box.run("claude", "--continue", "-p", "Now night 2.", *HEADLESS)
    assert len(model.summaries) == 1 and "The work so far" in model.steps[-1].text
    assert max(call.progress.untouched for call in box.calls()) > 1.5 * WINDOW
    check_project(box.project, 34, nights=(0, 1, 2))
    check_run(box, emulator, model, client_edits=1)


def test_it_compacts_by_itself_at_its_own_limit(box):
    box.environ |= {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000", "CTXPLAN_MODE": "conservative"}
    emulator = box.emulator(model := Model(whole_task(shell, 24)), 1_000_000)
    with emulator.serve() as url:
        point_at(box, url)
        box.run("claude", "-p", TASK, *HEADLESS)
    (summary,) = (call for call in emulator.calls if call.prompt in model.summaries)
    assert summary.usage.cache_read > 0.9 * summary.usage.prompt
    check_project(box.project, 24)
    check_calls(box, emulator, model, client_edits=1)


def test_it_compacts_by_itself_near_the_body_limit(box):
    """It would compact at 67,000 tokens, which only the raw history reaches."""
    box.environ |= {"CLAUDE_CODE_AUTO_COMPACT_WINDOW": "100000", "CTXPLAN_BODY_LIMIT": "400000"}
    emulator = box.emulator(model := Model(whole_task(shell, modules=34)), WINDOW - 5000)
    with emulator.serve() as url:
        point_at(box, url)
        done = box.run("claude", "-p", TASK, *HEADLESS)
    assert len(model.summaries) == 1 and "raw size" in done.stderr
    check_project(box.project, 34)
    check_run(box, emulator, model, client_edits=1)


def test_deferred_tools_and_the_long_window_are_kept(box):
    search = [Turn(calls=[ToolCall("ToolSearch", {"query": "select:NotebookEdit"})])]
    emulator = box.emulator(model := Model(steps(search, whole_task(shell))), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        done = box.run("claude", "-p", TASK, "--output-format", "json", *HEADLESS)
    assert [each["contextWindow"] for each in json.loads(done.stdout)["modelUsage"].values()] == [1_000_000]
    assert "NotebookEdit" in [tool["name"] for tool in emulator.calls[-1].body["tools"] if tool.get("defer_loading")]
    check_project(box.project)
    check_run(box, emulator, model)


def test_restoring_over_mcp(box):
    server = {"command": CTXPLAN[0], "args": [*CTXPLAN[1:], "mcp"]}
    script = steps(count_rows(shell, 0, restore=lambda arguments: ToolCall(OVER_MCP, arguments)), [DONE])
    emulator = box.emulator(model := Model(script), WINDOW)
    with emulator.serve() as url:
        point_at(box, url)
        box.run("claude", "--mcp-config", json.dumps({"mcpServers": {"ctxplan": server}}), "-p", TASK, *HEADLESS)
    assert all(OVER_MCP in prompt.tools and RESTORE not in prompt.tools for prompt in model.steps)
    check_project(box.project, 0, nights=(0,))
    check_calls(box, emulator, model)


def test_a_login_token_passes_as_a_bearer(box):
    box.environ |= {"ANTHROPIC_API_KEY": "", "CLAUDE_CODE_OAUTH_TOKEN": "dummy-token"}
    emulator = box.emulator(Model(steps([DONE])))
    with emulator.serve() as url:
        point_at(box, url)
        box.run("claude", "-p", TASK)
    assert emulator.calls[0].headers["authorization"] == "Bearer dummy-token"


def test_in_a_terminal(box):
    seen = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": ["dummy"]}}
    seen["projects"] = {str(box.project): {"hasTrustDialogAccepted": True}}
    (box.home / ".claude.json").write_text(json.dumps(seen))
    emulator = box.emulator(model := Model(whole_task(shell, modules=2)), WINDOW)
    with emulator.serve() as url, Terminal(box) as terminal:
        point_at(box, url)
        terminal.run("claude", *HEADLESS)
        terminal.wait_for("for shortcuts")
        terminal.converse(TASK, DONE)
        terminal.suspend_and_resume()
        terminal.quit("/exit")
    check_project(box.project, 2)
    check_calls(box, emulator, model)
