"""What Claude Code does to a history with bound thinking, in small."""

import pytest

from support.protocols import MESSAGES
from support.script import RESTORE, bash, needle, reading, refs


@pytest.fixture
def agent(rig):
    options = {"thinking": {"type": "adaptive"}, "cache_control": {"type": "ephemeral"}}
    return rig.agent(MESSAGES, model="claude-opus-5-6", edit=lambda body: body | options)


@pytest.mark.parametrize(("steps", "kept"), [(2, 2), (3, 1)], ids=["in a task", "after a task"])
def test_compaction_that_keeps_the_newest_reply_is_not_rejected_and_still_saves(rig, agent, steps, kept):
    rig.expect_moved_prefix("the client compacts")
    rig.script(*[bash("run api"), bash("ls"), "Done."][:steps], bash("run db"), "Done again.")
    agent.say("Fix the build.")
    for _ in range(steps):
        agent.step()
    agent.history[:-kept] = MESSAGES.user("A summary of the work so far.")
    agent.ask("Go on.")

    last = agent.prompts[-1]
    assert RESTORE in last.tools and refs(last) and needle("db") not in last.text
    assert rig.emulator.calls[steps].usage.cache_read > 0 and rig.emulator.calls[steps].thinking_dropped == 1


def test_a_conversation_resumed_through_us_keeps_its_warm_cache_and_its_thinking(rig, agent):
    rig.script(*reading(6), "Done again.")
    rig.configure(mode="off")
    agent.ask()
    rig.configure(mode="aggressive", models={"*": {"read_price": 3}})
    rig.sql("DELETE FROM calls")
    agent.ask("Go on.")
    before, resumed = rig.emulator.calls[-2:]
    assert resumed.usage.cache_read == before.usage.prompt and not resumed.thinking_dropped


@pytest.mark.parametrize("steps", [6, 7, 8])
def test_a_request_for_a_summary_gets_no_priced_epoch(rig, agent, steps):
    """It is the last to read this history, so a rewrite could never pay."""
    rig.configure(mode="aggressive", models={"*": {"read_price": 0}})
    rig.script(*reading(steps)[:-1], "A summary.")
    agent.say("Fix the build.")
    for _ in range(steps):
        agent.step()
    rig.configure(models={"*": {"read_price": 3}})
    del agent.history[-2:]
    agent.ask("Summarise the conversation so far.")
    before, summary = rig.emulator.calls[-2:]
    assert summary.usage.cache_read == before.usage.prompt and not agent.traces[-1].epoch
