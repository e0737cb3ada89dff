"""Writes a small store of the current format, which every later version must be able to open.

Run it once for each new format: PYTHONPATH=tests python tests/store/formats/make.py
"""

import json
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from ctxplan.store import purge
from ctxplan.store.keys import create_key
from ctxplan.store.schema import REVISION
from support.protocols import MESSAGES
from support.rig import Rig
from support.script import bash, reading, refs, restore, shell
from support.team import become, work

HERE = Path(__file__).parent

with TemporaryDirectory() as folder, closing(Rig(Path(folder))) as rig:
    red = become(rig, "red")
    key, (_, purged) = create_key(red, "CI", "cli"), work(rig, "vault")
    purge.purge(red, purge.of_ref(red, purged), "cli")
    store = become(rig, "default")
    rig.window(9000)
    rig.script(bash("run api"), *reading(5)[:-1], restore(lines="1-2"), "Done.")
    agent = rig.agent(
        MESSAGES, system="Be careful.", headers={"x-ctxplan-run": "build"}, run=lambda c: shell(c)[:12_000]
    )
    agent.ask()
    assert any(trace.epoch for trace in agent.traces)
    store.record_outcome("build", "accepted", ["Use tabs."])
    facts = {
        "key": key,
        "purged": purged,
        "originals": {ref: store.artifact(ref).text for ref in refs(agent.prompts[-1])},
        "calls": len(agent.turns),
        "bill": sum(record.cost for turn in agent.turns for record in turn.records),
        "history": agent.history,
        "sent": [block.text for block in agent.prompts[-1].blocks if block.kind != "tool"],
    }
    (HERE / f"{REVISION}.json").write_text(json.dumps(facts, indent=1) + "\n")
    (target := HERE / f"{REVISION}.db").unlink(missing_ok=True)
    rig.sql(f"VACUUM INTO '{folder}/small.db'")
    target.write_bytes(Path(folder, "small.db").read_bytes())
