"""A store of each format that there has been. formats/make.py writes them."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from ctxplan.store import Database, Outcome, Store
from ctxplan.store.copy import copy_store
from ctxplan.store.keys import tenant_of
from ctxplan.store.schema import REVISION
from support.protocols import MESSAGES
from support.team import command

FORMATS = Path(__file__).with_name("formats")


@pytest.mark.parametrize("revision", [f"{number:04}" for number in range(1, int(REVISION) + 1)])
def test_an_earlier_store_opens_with_all_it_held_and_its_conversation_goes_on(rig, revision, tmp_path):
    facts = json.loads((FORMATS / f"{revision}.json").read_text())
    with closing(Database(str(shutil.copy(FORMATS / f"{revision}.db", tmp_path)), create=False)) as old:
        copy_store(old, rig.store.database)
    rig.restart()
    store = rig.store
    assert tenant_of(store.database, facts["key"]) == "red"
    assert Store(store.database, "red").purged() == {facts["purged"]} and store.events(1)[0].action == "restore"
    assert {ref: store.restore(ref).text for ref in facts["originals"]} == facts["originals"]
    assert sum(row.cost for row in store.ledger()) == pytest.approx(facts["bill"])
    assert len(store.calls_of("build")) == facts["calls"] and store.tallies(run_id="build")
    assert store.outcome("build") == Outcome("accepted", ("Use tabs.",))
    assert MESSAGES.model in command(rig, "explain", str(store.call().id))

    # The bypass makes no new edit, so what is sent is the stored layout alone.
    agent = rig.agent(MESSAGES, system="Be careful.", history=facts["history"], headers={"x-ctxplan-bypass": "1"})
    agent.ask("Go on.")
    assert [block.text for block in agent.prompts[-1].blocks if block.kind != "tool"][:-2] == facts["sent"]
    assert store.call().progress.step == facts["calls"] + 1
