"""Pins, finished tasks, summaries, forks and outcomes."""

import asyncio
import json
import threading

import pytest

import ctxplan
from ctxplan import Source
from ctxplan.testing import Emulator, ToolCall, Turn
from support.library import sdk_client
from support.protocols import MESSAGES
from support.script import bash, log, needle, reading, refs, restore, shell, source

SMALL = {"*": {"window": 14_000}}
BOUND = "claude-sonnet-5-6"


def named(command, id):
    return Turn(calls=[ToolCall("bash", {"command": command}, id)])


@pytest.mark.parametrize("name", ["call_spec", source("spec")], ids=["by id", "by text"])
def test_a_pinned_result_outlasts_every_epoch(desk, protocol, name):
    session = desk.planner(models=SMALL).session()
    session.pin(name)
    desk.script(named("cat spec.py", "call_spec"), *reading(9))
    desk.agent(session, protocol).ask()
    assert "59 + len('spec')" in desk.prompts[-1].text and "59 + len('part0')" not in desk.prompts[-1].text


def test_a_result_that_is_pinned_late_comes_back_without_an_epoch(desk):
    session = desk.planner().session()
    desk.script(named("run build", "call_log"), "Done.", "Yes.", "Yes.")
    agent = desk.agent(session, MESSAGES)
    agent.ask()
    session.pin("call_log")
    agent.ask("Sure?"), agent.ask("Really?")
    assert [prompt.text.count(needle("build")) for prompt in desk.prompts] == [0, 0, 1, 1]
    assert desk.prompts[3].extends(desk.prompts[1])


def test_a_pinned_source_is_sent_whole(desk):
    session = desk.planner(Source(lambda: log("report"), id="report", tier="session", max_tokens=500)).session()
    agent = desk.agent(session, MESSAGES)
    for change in (session.unpin, session.pin, session.unpin):
        change("report")
        agent.ask(f"Question {len(agent.history)}.")
    assert [needle("report") in prompt.text for prompt in desk.prompts] == [False, True, False]


def test_a_finished_task_folds_away_and_can_be_restored(desk, protocol):
    planner = desk.planner()
    session = planner.session()
    desk.script(*reading(3), "Next.")
    agent = desk.agent(session, protocol)
    agent.ask()
    session.finish_task()
    agent.ask("And part0_step1?")
    assert {decision.rule for decision in desk.traces[-1].decisions} == {"fold_finished"}
    assert "return total - 59" not in desk.prompts[-1].text and "Fix the build." in desk.prompts[-1].text
    assert "part0_step59(value)" in planner.restore(refs(desk.prompts[-1])[0])


@pytest.mark.parametrize("model", [MESSAGES.model, BOUND])
def test_a_fork_reads_its_parents_cache_and_goes_its_own_way(desk, model):
    versions = iter(range(9))
    session = desk.planner(Source(lambda: f"Profile {next(versions)}.", id="profile", tier="session")).session()
    desk.script(bash("run build"), *reading(2), "Reviewed.", "Yes.")
    parent = desk.agent(session, MESSAGES, model=model)
    parent.ask()
    fork = session.fork("reviewer")
    fork.add("Only for the reviewer.")
    desk.agent(fork, MESSAGES, model=model, history=list(parent.history)).ask("Review it.")
    parent.ask("Sure?")
    before, forked, after = desk.emulator.calls[-3:]
    assert forked.usage.cache_read == after.usage.cache_read == before.usage.prompt
    assert "reviewer" in forked.prompt.text and "reviewer" not in after.prompt.text
    assert [call.run_id for call in desk.store.calls(2)] == ["reviewer", session.id]


def test_an_outcome_and_its_corrections_reach_the_ledger(desk):
    session = desk.planner().session("ticket-42")
    with pytest.raises(ctxplan.CtxplanError, match="ticket-42"):
        session.record_outcome("accepted")
    desk.agent(session, MESSAGES).ask()
    with pytest.raises(ValueError, match="'accepted' or 'rejected', not 'fine'"):
        session.record_outcome("fine")
    session.record_outcome("accepted", "Wrong branch.")
    assert [(row.run_id, row.task_outcome) for row in desk.store.ledger()] == [("ticket-42", "accepted")]
    assert desk.store.outcome("ticket-42").corrections == ("Wrong branch.",)


def test_a_summary_is_labelled_names_its_rounds_and_leaves_them_restorable(desk, protocol):
    planner, given = desk.planner(), []

    @planner.summariser(after=3000, keep=1)
    async def summarise(transcript):
        given.append(transcript)
        await asyncio.sleep(0)
        return "Both parts only multiply."

    desk.script(*reading(3)[:-1], restore(query="part0_step59"), "Done.")
    desk.agent(planner.session(), protocol).ask()
    assert len(given) == 1 and given[0].startswith("[user]\nFix the build.") and "part1_step59" in given[0]
    summarised, restored = desk.prompts[-2:]
    line = next(line for line in summarised.text.splitlines() if line.startswith("[A summary of"))
    assert "model inferred" in line and line.count("ctx_") == 2 and "> Both parts only multiply." in summarised.text
    assert "part0_step59(value)" not in summarised.text and "part0_step59(value)" in restored.text
    assert not any("multiply" in block.text for block in summarised.of("system"))
    assert desk.traces[-1].epoch and "summary" in {source.id for source in desk.traces[-1].sources}


@pytest.mark.parametrize("name", ["anthropic", "chat", "responses", "gemini"])
def test_a_summarisers_model_call_is_billed(desk, name):
    planner, theirs = desk.planner(), Emulator(["Both parts only multiply."])
    client = sdk_client(name, desk.stack.enter_context(theirs.serve()))

    @planner.summariser(after=3000, keep=1)
    def summarise(transcript):
        messages = [{"role": "user", "content": transcript}]
        if name == "anthropic":
            return client.messages.create(model="claude-haiku-4-5", max_tokens=100, messages=messages)
        if name == "gemini":
            return client.models.generate_content(model="gemini-3.1-pro", contents=transcript)
        if name == "chat":
            return client.chat.completions.create(model="gpt-5", messages=messages)
        return client.responses.create(model="gpt-5", input=messages)

    desk.script(*reading(3))
    desk.agent(planner.session(), MESSAGES).ask()
    (row,) = [row for row in desk.store.ledger() if row.model != MESSAGES.model]
    assert row.input_tokens == theirs.calls[0].usage.prompt and row.cost == desk.traces[-1].summary_cost > 0
    assert "> Both parts only multiply." in desk.prompts[-1].text


@pytest.mark.parametrize("command", ["cat part0.py", "sed -i s/a/b/ part0.py"])
def test_a_summary_is_withheld_once_its_rounds_are_superseded(desk, command):
    planner, reads = desk.planner(), []
    planner.summariser(after=3000, keep=1)(lambda _: None if reads.count("part0") > 1 else "They only multiply.")

    def run(command):
        reads.append("part0" * ("part0" in command))
        return source("changed") if command == "cat part0.py" and len(reads) > 1 else shell(command)

    desk.script(*reading(3)[:-1], bash(command), "Done.")
    desk.agent(planner.session(), MESSAGES, run=run).ask()
    assert ["only multiply" in prompt.text for prompt in desk.prompts[-2:]] == [True, False]
    assert "was withheld" in desk.prompts[-1].text


def test_a_summary_waits_while_thinking_is_bound_to_a_task_under_way(desk):
    planner = desk.planner()
    planner.summariser(lambda _: "They only multiply.", after=3000, keep=1)
    desk.script(*reading(3), "Next.")
    agent = desk.agent(planner.session(), MESSAGES, model=BOUND)
    agent.ask(), agent.ask("Now something else.")
    assert ["only multiply" in prompt.text for prompt in desk.prompts] == [False] * 4 + [True]


def test_a_finished_task_is_summarised_however_small(desk):
    planner = desk.planner()
    planner.summariser(lambda _: "They only multiply.")
    desk.script(*reading(3), "Next.")
    agent = desk.agent(session := planner.session(), MESSAGES)
    agent.ask()
    session.finish_task()
    agent.ask("Now something else.")
    assert ["only multiply" in prompt.text for prompt in desk.prompts] == [False] * 4 + [True]


def test_a_late_summary_is_left_out_is_not_tried_again_and_is_still_billed(desk):
    planner, release, tries = desk.planner(), threading.Event(), []
    request = {"model": "claude-haiku-4-5", "max_tokens": 9, "messages": [{"role": "user", "content": "Sum up."}]}

    @planner.summariser(after=3000, keep=1, deadline=0.05)
    def summarise(_):
        tries.append(threading.current_thread())
        release.wait(10)
        return json.loads(Emulator(["Late."]).handle("/v1/messages", {}, json.dumps(request).encode()).read())

    desk.script(*reading(3), "Yes.")
    agent = desk.agent(planner.session(), MESSAGES)
    agent.ask()
    release.set()
    tries[0].join()
    agent.ask("Sure?")
    assert len(tries) == 1 and "Late." not in desk.prompts[-1].text and desk.traces[-1].summary_cost > 0
    assert any("summary was left out" in warning for warning in desk.traces[-2].warnings)


def test_redaction_covers_sources_items_pins_and_the_summariser(desk):
    planner = desk.planner(
        Source(lambda: "The wiki says SECRET-1.", id="wiki"),
        Source(lambda: "Use SECRET-2.", id="rules", kind="instruction"),
        redact={"patterns": {"secret": r"SECRET-\d"}},
    )
    given = []
    planner.summariser(after=3000, keep=1)(lambda transcript: given.append(transcript) or "It saw SECRET-3.")
    session = planner.session()
    session.add("Found SECRET-4.")
    session.pin(source("spec") + "# SECRET-5")
    desk.script(bash("cat spec.py"), *reading(3))
    desk.agent(session, MESSAGES, run=lambda command: shell(command) + "# SECRET-5").ask()
    assert "59 + len('spec')" in desk.prompts[-1].text and "> It saw [REDACTED" in desk.prompts[-1].text
    assert not any("SECRET-" in text for text in [*given, *(prompt.text for prompt in desk.prompts)])
