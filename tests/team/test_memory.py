from ctxplan.core import memo
from support.postgres import on_sqlite
from support.protocols import CHAT


@on_sqlite
def test_a_memo_with_room_to_spare_forgets_what_no_recent_request_asked_for(rig, monkeypatch):
    monkeypatch.setattr(memo, "GENERATION", 2)
    known, agent = memo.Memo(capacity=1000), rig.agent(CHAT)
    known.put("ended", 1)
    known.put("going on", 2)
    for step in range(4):
        agent.ask("Go on.")
        known.put(str(step), 3)
        assert known.get("going on") == 2
    assert known.get("ended") is None
