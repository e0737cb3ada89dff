"""Clients that prune their history, or whose call ids recur, must get their own hidden rounds and no others."""

import json

import pytest

from ctxplan.testing import ToolCall, Turn
from support.more_protocols import GEMINI
from support.protocols import CHAT, MESSAGES
from support.script import RESTORE, bash, needle, refs, restore, source

both = pytest.mark.parametrize("protocol", [MESSAGES, CHAT], ids=["anthropic", "chat"])


def short(command):
    return Turn(calls=[ToolCall("bash", {"command": command}, id="call_0")])


def short_restore(prompt):
    return Turn(calls=[ToolCall(RESTORE, {"ref": refs(prompt)[0], "query": "777777"}, id="call_9")])


@both
def test_a_reply_whose_call_was_pruned_swallows_nothing(rig, protocol):
    rig.expect_moved_prefix("the client prunes a call and its result")
    rig.script(bash("run api"), restore(text="Looking.", query="777777"), bash("ls"), bash("pwd"), "Done.", "Bye.")
    agent = rig.agent(protocol)
    agent.ask()
    agent.history[3:5] = [{"role": "assistant", "content": "Looking."}]
    assert agent.ask("Thanks.").text == "Bye." and agent.prompts[-1].of("result")[-1].text == "pwd"


@both
def test_a_later_reply_that_opens_alike_is_not_replaced(rig, protocol):
    rig.expect_moved_prefix("the client keeps only its newest rounds")
    first, again = (bash(command, text="Let me check.") for command in ("ls", "date"))
    rig.script(bash("run api"), restore(query="777777"), first, bash("pwd"), bash("id"), again, "Done.")
    agent = rig.agent(protocol).say("Fix it.")
    for _ in range(4):
        agent.step()
    del agent.history[1:5]
    assert agent.finish().text == "Done."
    assert [block.text for block in agent.prompts[-1].of("result")] == ["pwd", "id", "date"]


def test_twins_whose_calls_differ_only_in_their_arguments_stay_apart(rig):
    rig.script(short("run api"), short("echo mine"), short_restore, short("echo theirs"), "Done.")
    agent = rig.agent(CHAT).say("Go.")
    agent.step()
    twin = agent.fork()
    for each in (agent, twin, agent):
        each.step()
    assert "theirs" not in agent.prompts[-1].text and needle("api") not in agent.prompts[-1].text


def test_strangers_that_open_with_the_same_reminder_stay_apart(rig):
    rig.expect_moved_prefix("the client clears a result")
    rig.script(short("ls"), short("pwd"), short("id"), short("run alice"), short_restore, short("id"), "Done.")
    bob, alice = (rig.agent(CHAT).say("<context>A reminder.</context>").say(task) for task in ("Mine.", "Hers."))
    for each in (bob, bob, bob, alice, alice):
        each.step()
    bob.history[3]["content"] = "[cleared]"
    bob.step()
    assert "alice" not in bob.prompts[-1].text


def test_arguments_that_the_client_writes_in_its_own_way_still_name_the_reply(rig):
    call = ToolCall("bash", {"timeout": 5.0, "command": "ls"}, id="call_0")
    rig.script(short("run api"), short_restore, Turn(calls=[call]), "Done.")
    agent = rig.agent(CHAT).say("Go.")
    agent.step()
    agent.step()
    agent.history[-2]["tool_calls"][0]["function"]["arguments"] = json.dumps({"command": "ls", "timeout": 5})
    agent.step()
    assert needle("api") in agent.prompts[-1].text


def test_a_new_round_does_not_inherit_the_fold_of_one_that_the_client_trimmed(rig):
    rig.expect_moved_prefix("the client keeps only its newest rounds")
    rig.window(16_000)
    rig.script(*(bash(f"cat part{n}.py") for n in range(14)), bash("pwd"), bash("cat part0.py"), bash("ls"), "Done.")
    agent = rig.agent(GEMINI).say("Go.")
    for _ in range(14):
        agent.step()
    assert source("part0") not in agent.prompts[-1].text
    del agent.history[1:-4]
    for _ in range(3):
        agent.step()
    rig.restart()
    agent.step()
    assert all("def part0_step3(" in prompt.text for prompt in agent.prompts[-2:])


@both
def test_an_empty_reply_after_a_restore_is_not_replayed(rig, protocol, stream):
    rig.script(bash("run api"), restore(text="It took 12 ms.", query="777777"), Turn(""), "Bye.")
    agent = rig.agent(protocol, stream=stream)
    agent.ask()
    assert agent.ask("Thanks.").text == "Bye." and needle("api") in agent.prompts[-1].text
    assert all(each["content"] or each.get("tool_calls") for each in rig.emulator.calls[-1].body["messages"])
