"""The window: tiers, and recovery from "too long"."""

import json

import pytest

from ctxplan.core.artifacts import REF
from ctxplan.core.plan import Tier
from ctxplan.execute import outgrown
from ctxplan.testing import Failure
from support.agent import RefusedError
from support.script import RESTORE, bash, log, reading, refs, shell, source


def test_a_history_of_several_windows_fits_and_keeps_the_record_of_actions(rig, protocol):
    rig.window(16_000)
    rig.script(*reading(30))
    agent = rig.agent(protocol)
    agent.ask()
    last = agent.prompts[-1]
    record, unread = last.text, set(refs(last))
    while unread:  # old digests are artifacts too
        text = rig.store.artifact(unread.pop()).text
        unread |= {ref for ref in REF.findall(text) if ref not in record}
        record += text
    assert all(f"cat part{n}.py" in record for n in range(30))
    assert source("part29") in last.text


def test_a_tier_works_down_to_the_low_water_mark_and_then_rests(rig, protocol):
    rig.window(40_000)
    rig.configure(models={"*": {"window": 40_000, "read_price": 0}})  # no epoch pays, so only pressure evicts
    rig.script(*reading(40))
    agent = rig.agent(protocol)
    agent.ask()
    traces = agent.traces
    epochs = [n for n, trace in enumerate(traces[:-1]) if trace.epoch]
    assert epochs and all(traces[n].plan.tier >= Tier.TRIM_SCHEMAS and not traces[n + 1].epoch for n in epochs)
    assert all(agent.prompts[n].tokens <= 1.1 * traces[n].plan.low_water for n in epochs)


def test_a_mark_that_is_out_of_reach_is_reported_once(rig, protocol):
    rig.window(40_000)
    rig.script(*[bash(f"echo {n}") for n in range(4)], "Done.")
    agent = rig.agent(protocol)
    agent.ask("Keep all of this in mind. " * (3700 if protocol.name == "anthropic" else 4400))
    assert sum("low-water" in fault.what for trace in agent.traces for fault in trace.faults) == 1


def test_unused_tools_are_shortened_restorably(rig, protocol):
    rig.window(16_000)
    manual = "Deploys the service. " + "It checks every host in turn before it goes on. " * 500
    rig.script(*reading(6))
    agent = rig.agent(protocol, tools={"bash": "Run a command.", "deploy": manual})
    agent.ask()
    last = agent.prompts[-1]
    assert "deploy" in last.tools and manual not in last.text
    assert manual in [rig.store.artifact(ref).text for ref in refs(last)]


def test_a_result_larger_than_the_window_is_paged(rig, protocol):
    rig.window(16_000)
    rig.script(bash("cat huge.py"), "Done.")
    agent = rig.agent(protocol, run=lambda _: source("huge", 1500))
    agent.ask()
    page = agent.prompts[-1].of("result")[0].text
    assert page.startswith(source("huge", 20)) and RESTORE in page


def test_too_long_raises_the_tier_and_the_window_is_learnt(rig, protocol, stream):
    rig.expect_rejections("ctxplan does not know the window")
    rig.emulator.window = 10_000
    rig.script(*reading(15))
    agent = rig.agent(protocol, stream=stream)
    assert agent.ask().text == "Done."
    assert [call.refused for call in rig.emulator.rejected] == ["overflow"]
    assert agent.traces[-1].plan.window <= 13_000


def test_an_overflow_that_nothing_can_mend_reaches_the_client_as_it_came(rig, protocol):
    rig.expect_rejections("the user's own words do not fit")
    rig.emulator.window = 5000
    with pytest.raises(RefusedError) as refusal:
        rig.agent(protocol).ask(log("pasted"))
    assert json.loads(refusal.value.content)["error"]["message"] == rig.emulator.calls[0].error
    assert len(rig.emulator.calls) == 1


def test_too_long_is_retried_at_most_three_times(rig, protocol):
    rig.expect_moved_prefix("each retry removes more, and all of them fail")
    rig.script(*reading(8)[:-1], *[Failure(400, "prompt is too long")] * 9)
    agent = rig.agent(protocol)
    with pytest.raises(RefusedError):
        agent.ask()
    sizes = [call.prompt.tokens for call in agent.turns[-1].records]
    assert 2 <= len(sizes) <= 4 and sizes == sorted(set(sizes), reverse=True)


def test_the_clients_own_request_for_a_summary_fits(rig, protocol):
    rig.window(16_000)
    rig.script(*reading(20), "A summary.")
    agent = rig.agent(protocol)
    agent.ask()
    assert agent.ask("Summarise the conversation so far.").text == "A summary."


@pytest.mark.parametrize("known", [True, False], ids=["a known window", "a window learnt from the error"])
@pytest.mark.parametrize(
    "labels", [("[User]", "[Assistant tool call]", "[Tool result]"), ("Human", "AI", "Tool")], ids=["brackets", "bare"]
)
def test_a_request_for_a_summary_fits_when_the_history_is_flattened_into_it(rig, protocol, labels, known):
    rig.expect_rejections("only an error can teach the window" * (not known))
    rig.emulator.window = 16_000
    rig.configure(models={"*": {"window": 16_000}} if known else {})
    user, model, tool = labels
    rule = f"{user}: {'Never touch the vendored files. ' * 100}\n"
    rounds = [f"{model}: bash(cat part{n}.py)\n{tool}: {source(f'part{n}')}exit {n}\n" for n in range(30)]
    ending = f"{model}: Done.\n\n{'Summarise this for the next engineer. ' * 80}"
    rig.script("A summary.")
    agent = rig.agent(protocol, tools={}, system="You write summaries.")
    assert agent.ask("".join([rule, *rounds[:9], rule, *rounds[9:], ending])).text == "A summary."
    seen = agent.prompts[-1]
    assert seen.text.count(rule) == 2 and ending in seen.text and not seen.tools and seen.tokens > 8000
    assert all(f"bash(cat part{n}.py)" in seen.text and f"exit {n}\n" in seen.text for n in range(30))
    assert [each.action for each in agent.traces[0].decisions] == ["abridge"] and b"part7" not in rig.stored_bytes()


def test_a_flattened_transcript_that_fits_is_left_alone(rig, some_protocol):
    transcript = "".join(f"[Tool result]: {source(f'part{n}')}" for n in range(9))
    agent = rig.agent(some_protocol, tools={})
    agent.ask(transcript)
    assert transcript in agent.prompts[-1].text


def test_unchanged_points_at_a_read_that_has_left(rig, protocol):
    rig.window(16_000)
    rig.script(*reading(14)[:-1], bash("cat part0.py"), "Done.")
    agent = rig.agent(protocol).say("Fix it.")
    for _ in range(14):
        agent.step()
    agent.run = lambda _: "File unchanged since last read."
    agent.finish()
    stub = agent.prompts[-1].of("result")[-1].text
    assert any(shell("cat part0.py") in rig.store.artifact(ref).text for ref in refs(agent.prompts[-1]) if ref in stub)


def test_near_the_body_limit_the_client_is_told_the_raw_size(rig, protocol, stream):
    rig.configure(body_limit=120_000)
    rig.script(bash("run api"), bash("run db"), "Done.")
    agent = rig.agent(protocol, stream=stream)
    agent.ask()
    billed = [call.usage.prompt for call in rig.emulator.calls]
    assert [said.input_tokens for said in agent.replies[:2]] == billed[:2]
    assert agent.replies[2].input_tokens > 30_000 > 3 * billed[2]
    assert [row.input_tokens for row in rig.store.ledger()] == billed
    assert agent.traces[2].warnings == (outgrown.WARNING,)


def test_usage_stays_the_providers_where_nothing_was_removed(rig, protocol):
    rig.configure(body_limit=1000, mode="off")
    assert rig.agent(protocol).ask().input_tokens == rig.emulator.calls[0].usage.prompt
