"""When ctxplan itself fails, the layout in force is replayed and new content passes untouched."""

from contextlib import contextmanager
from dataclasses import replace

import pytest

from support.agent import RefusedError
from support.script import bash, log, needle, restore


@pytest.fixture
def agent(rig, protocol):
    """It has sent one preview, and holds a new long log."""
    rig.script(bash("run api"), bash("run db"), bash("ls"), bash("run web"), "Done.")
    agent = rig.agent(protocol).say("Fix it.")
    agent.step()
    agent.step()
    return agent


def whole(agent):
    return [name for name in ("api", "db", "web") if log(name) in agent.prompts[-1].text]


def broken(*_):
    raise ZeroDivisionError


def sql(rig, statement):
    with rig.store.database.writing() as connection:
        connection.exec_driver_sql(statement)


@contextmanager
def full_disk(rig):
    for table in ("layouts", "calls"):
        sql(rig, f"CREATE TRIGGER full_{table} BEFORE INSERT ON {table} BEGIN SELECT RAISE(FAIL, 'disk full'); END")
    yield
    for table in ("layouts", "calls"):
        sql(rig, f"DROP TRIGGER full_{table}")


def test_a_failing_rule_is_recorded_and_the_others_run(rig, agent):
    rig.engine = replace(rig.engine, rules=(broken, *rig.engine.rules))
    agent.step()
    assert whole(agent) == [] and "broken failed with ZeroDivisionError" in agent.traces[-1].faults[0].what


def test_a_failure_to_read_a_result_lets_it_pass(rig, agent, monkeypatch):
    monkeypatch.setattr("ctxplan.bind._known.get", broken)
    agent.step()
    assert whole(agent) == ["db"] and "untouched" in agent.traces[-1].faults[0].what


def test_a_failure_in_feedback_does_not_cost_the_client_its_reply(rig, agent, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr("ctxplan.recorder.ledger_row", broken)
        assert agent.step().calls
    assert "ZeroDivisionError" in caplog.text
    assert agent.finish().text == "Done."


def test_no_marker_is_sent_while_the_store_cannot_be_written(rig, agent, caplog):
    with full_disk(rig):
        agent.step()
    assert whole(agent) == ["db"] and "disk full" in caplog.text
    agent.finish()
    assert "api" not in whole(agent) and "web" not in whole(agent)


def test_restoring_works_while_the_store_cannot_be_written(rig, agent):
    rig.script(restore(query="777777"), "Done.")
    with full_disk(rig):
        assert agent.finish().text == "Done."
    assert needle("api") in agent.prompts[-1].text


@pytest.mark.parametrize("damage", ["DELETE FROM layouts", "UPDATE layouts SET delta = x'00'", "DROP TABLE calls"])
def test_a_layout_that_cannot_be_read_is_a_503_and_nothing_is_sent(rig, agent, damage):
    sql(rig, damage)
    rig.restart()
    rig.serve()
    with pytest.raises(RefusedError) as refusal:
        agent.step()
    assert refusal.value.status == 503 and b"store" in refusal.value.content
    assert len(rig.emulator.calls) == 2


def test_a_lost_original_tells_the_model_not_to_retry(rig, agent):
    sql(rig, "UPDATE artifacts SET content = x'00'")
    rig.script(restore(), "Done.")
    agent.finish()
    assert "Do not retry" in agent.prompts[-1].of("result")[-1].text
