"""Which layout a request adopts: forks, sub-agents, retries and a client's own edits."""

import json

import pytest

from ctxplan.testing import Failure, ToolCall, Turn
from support.agent import RefusedError
from support.script import bash, log, needle, refs, restore, shell


def by_history(prompt):
    """A model with no state, so that the order of requests cannot change what it says."""
    task, done = prompt.of("user")[0].text.split()[0], prompt.text.count("[step")
    command = f"{'run' if done % 4 == 0 else 'cat'} {task}{done}.py"
    return Turn(f"[step {done}]", [ToolCall("bash", {"command": command}, id=f"call_{task}_{len(prompt.text)}")])


def test_interleaved_agents_send_what_they_would_alone(rig, protocol):
    def sent(order):
        rig.restart()
        agents = {task: rig.agent(protocol).say(f"{task} needs fixing.") for task in sorted(set(order))}
        for task in order:
            agents[task].step()
        return {
            task: [(turn.records[0].prompt.text, turn.records[0].prompt.tools) for turn in agent.turns]
            for task, agent in agents.items()
        }

    rig.emulator.model = by_history
    together = sent(["parent", "child"] * 6)
    for table in ("calls", "removals", "layouts", "artifacts", "statistics"):  # all but the key for refs
        rig.sql(f"DELETE FROM {table}")
    assert sent(["parent"] * 6 + ["child"] * 6) == together


def test_a_fork_keeps_the_shared_layout_and_then_goes_its_own_way(rig, protocol):
    rig.script(bash("run api"), "Done.", bash("run left"), "Left.", bash("run right"), "Right.")
    agent = rig.agent(protocol)
    agent.ask()
    twin = agent.fork()
    agent.ask("Go left.")
    twin.ask("Go right.")
    assert refs(agent.prompts[-1])[0] == refs(twin.prompts[-1])[0]
    assert "left" not in twin.prompts[-1].text
    names = [call.progress.conversation for call in rig.store.calls(10)]
    assert len(set(names[:4])) == 1 and names[4] == names[5] != names[0]


def test_a_search_covers_only_what_this_conversation_has_lost(rig, protocol):
    rig.script(bash("run api"), "Done.", bash("run db"), restore(ref=None, query="777777"), "Done.")
    rig.agent(protocol).ask("One project.")
    other = rig.agent(protocol)
    other.ask("Another project.")
    assert needle("db") in other.prompts[-1].text and needle("api") not in other.prompts[-1].text


def test_a_ref_in_a_sub_agents_brief_still_works(rig, protocol):
    rig.script(bash("run api"), "Done.", restore(query="777777"), "Found.")
    parent, child = rig.agent(protocol), rig.agent(protocol)
    parent.ask()
    child.ask(f"Look into {refs(parent.prompts[-1])[0]}.")
    assert needle("api") in child.prompts[-1].text


def test_a_retry_sends_the_same_bytes(rig, protocol):
    rig.script(bash("run api"), Failure(529), "Done.")
    agent = rig.agent(protocol)
    with pytest.raises(RefusedError):
        agent.ask()
    rig.restart()
    agent.finish()
    assert rig.emulator.calls[1].raw == rig.emulator.calls[2].raw
    assert [call.progress.step for call in rig.store.calls(10)] == [1, 2, 2]


def test_a_retry_honours_a_new_protection_rule(rig, protocol):
    rig.expect_moved_prefix("the user changes the settings")
    rig.script(bash("run api"), Failure(529), "Done.")
    agent = rig.agent(protocol)
    with pytest.raises(RefusedError):
        agent.ask()
    rig.configure(protect={"tools": ["ba*"]})
    agent.finish()
    assert log("api") in agent.prompts[-1].text


def test_a_preview_survives_the_clients_own_compaction(rig, protocol):
    rig.expect_moved_prefix("the client replaces its opening with a summary")
    rig.script(bash("ls"), bash("run api"), bash("pwd"), "Done.")
    agent = rig.agent(protocol).say("Fix it.")
    agent.step()
    opening = len(agent.history)
    agent.step()
    agent.step()
    agent.history[:opening] = protocol.user("A summary of the work so far.")
    agent.finish()
    assert agent.prompts[-1].of("result")[0] == agent.prompts[-2].of("result")[1]


def test_the_clients_session_id_labels_the_run(rig, protocol):
    rig.agent(protocol, headers={"x-session-id": "nightly-7"}).ask()
    assert [row.run_id for row in rig.store.ledger()] == ["nightly-7"]


def test_half_a_surrogate_pair_stays_under_the_layout(rig, protocol):
    rig.script(bash("run api"), bash("cut"), bash("run db"), "Done.")
    agent = rig.agent(protocol, run=lambda command: shell(command) + "🙂 and \ud83d" * (command != "run api"))
    agent.ask()
    last = agent.prompts[-1]
    assert "\\ud83d" in json.dumps(agent.history) and last.of("result")[1].text == "cut🙂 and \ufffd"
    assert rig.store.artifact(refs(last)[-1]).text == log("db") + "🙂 and \ufffd"
