"""The statements, built once. Each is confined to the tenant that its `owner` parameter names."""

import sqlalchemy as sa
from sqlalchemy import bindparam
from sqlalchemy.dialects.sqlite import insert

from ctxplan.store.schema import artifacts, calls, layouts, ledger, outcomes, statistics, tenants

OWNER = bindparam("owner", type_=sa.String)


def _select(table: sa.Table, *names: str) -> sa.Select:  # type: ignore[type-arg]
    return sa.select(*(table.c[name] for name in names) if names else [table]).where(table.c.tenant == OWNER)


add_tenant = insert(tenants).values(tenant=OWNER).on_conflict_do_nothing()
secret = _select(tenants, "secret")

add_artifact = insert(artifacts).values(tenant=OWNER).on_conflict_do_nothing()
artifact = _select(artifacts, "content").where(artifacts.c.ref == bindparam("ref"))

add_layout = insert(layouts).values(tenant=OWNER).on_conflict_do_nothing().returning(layouts.c.id)
_line = (
    _select(layouts, "parent", "delta")
    .add_columns(sa.literal(0).label("age"))
    .where(layouts.c.id == bindparam("id"))
    .cte(recursive=True)
)
_line = _line.union_all(
    _select(layouts, "parent", "delta").add_columns(_line.c.age + 1).where(layouts.c.id == _line.c.parent)
)
lineage = sa.select(_line.c.parent, _line.c.delta).order_by(_line.c.age.desc())

add_call = calls.insert().values(tenant=OWNER)
update_call = calls.update().where(calls.c.tenant == OWNER, calls.c.id == bindparam("call"))
call = _select(calls).where(calls.c.id == bindparam("id"))
newest_calls = _select(calls).order_by(calls.c.id.desc()).limit(bindparam("limit"))

_predecessor = _select(calls, "key", "layout", "progress", "reply", "splice", "kept").limit(1)
_same_reply = (
    sa.case((calls.c.reply == bindparam("reply"), 0), else_=1),
    sa.case((calls.c.thinking == bindparam("thinking"), 0), else_=1),
    calls.c.id.desc(),
)
call_by_key = _predecessor.where(calls.c.key.in_(bindparam("keys", expanding=True))).order_by(
    calls.c.depth.desc(), *_same_reply
)
call_by_reply = _predecessor.where(calls.c.reply == bindparam("reply")).order_by(*_same_reply[1:])
call_by_handle = _predecessor.where(calls.c.handle == bindparam("handle")).order_by(calls.c.id.desc())
other_successor = (
    _select(calls, "id")
    .where(calls.c.conversation == bindparam("conversation"), calls.c.step > bindparam("step"))
    .where(calls.c.key != bindparam("key"))
    .limit(1)
)

add_ledger_row = ledger.insert().values(tenant=OWNER)
ledger_rows = _select(ledger).order_by(ledger.c.id)
set_task_outcome = ledger.update().where(ledger.c.tenant == OWNER, ledger.c.run_id == bindparam("run"))

add_outcome = outcomes.insert().values(tenant=OWNER)
outcomes_of = _select(outcomes).where(outcomes.c.run_id == bindparam("run")).order_by(outcomes.c.id)

seen = _select(statistics, "seen").where(statistics.c.subject == bindparam("subject"))
_new_statistics = insert(statistics).values(tenant=OWNER)
set_seen = _new_statistics.on_conflict_do_update(
    index_elements=["tenant", "subject"], set_={"seen": _new_statistics.excluded.seen}
)
