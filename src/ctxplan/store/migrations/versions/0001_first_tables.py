"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_NAME, _TEXT, _BLOB, _INT, _BIG, _REAL = sa.String, sa.Text, sa.LargeBinary, sa.Integer, sa.BigInteger, sa.Double


def _table(name: str, key: str, required: dict[str, Any], optional: dict[str, Any] | None = None) -> None:
    """Without a `key`, rows are numbered."""
    serial = [] if key else [sa.Column("id", _BIG().with_variant(_INT, "sqlite"), nullable=False)]
    op.create_table(
        name,
        *serial,
        *(sa.Column(column, kind, nullable=False) for column, kind in ({"tenant": _NAME} | required).items()),
        *(sa.Column(column, kind) for column, kind in (optional or {}).items()),
        sa.PrimaryKeyConstraint(*(key or "id").split()),
        sqlite_autoincrement=not key,
    )


def _index(name: str, columns: str, sparse: bool = False) -> None:
    present = sa.text(f"{columns} IS NOT NULL") if sparse else None
    table = name.partition("_")[0]
    op.create_index(name, table, ["tenant", *columns.split()], sqlite_where=present, postgresql_where=present)


def upgrade() -> None:
    _table("tenants", "tenant", {"secret": _BLOB, "purges": _INT})
    _table("keys", "id", {"id": _NAME, "hash": _BLOB, "name": _TEXT, "created": _REAL}, {"revoked": _REAL})
    _table("statistics", "tenant subject", {"subject": _NAME, "seen": _BLOB})
    _conversations()
    _accounts()


def _conversations() -> None:
    stored = {"gone": _NAME, "keep": _REAL, "expires": _REAL, "links": _TEXT, "checksum": _BIG, "content": _BLOB}
    _table("artifacts", "tenant ref", {"ref": _NAME}, stored)
    _index("artifacts_by_expiry", "expires", sparse=True)
    _index("artifacts_gone", "gone", sparse=True)
    _table("layouts", "tenant id", {"id": _NAME, "conversation": _NAME, "delta": _BLOB}, {"parent": _NAME})
    _index("layouts_by_parent", "parent")
    _index("layouts_by_conversation", "conversation")
    _table("removals", "tenant layout ref", {"layout": _NAME, "ref": _NAME})
    _index("removals_by_ref", "ref layout")
    place = {"conversation": _NAME, "run_id": _TEXT, "step": _INT, "started": _REAL, "purges": _INT, "depth": _INT}
    names = dict.fromkeys(("key", "reply", "thinking", "handle"), _NAME)
    record = {"layout": _NAME, "progress": _BLOB, "trace": _BLOB}
    _table("calls", "", place | record, names | {"splice": _BLOB, "kept": _BLOB})
    _index("calls_in_order", "id")
    _index("calls_by_conversation", "conversation step started")
    _index("calls_by_run", "run_id id")
    _index("calls_by_layout", "layout")
    for column in ("key", "reply", "thinking", "handle"):
        _index(f"calls_by_{column}", column, sparse=True)


def _accounts() -> None:
    call = {"call": _BIG, "run_id": _TEXT, "step": _INT, "timestamp": _REAL, "model": _TEXT, "provider": _NAME}
    counts = dict.fromkeys(("context_blocks", "artifact_previews", "restores"), _INT)
    tokens = {f"{name}_tokens": _BIG for name in ("input", "output", "cache_read", "cache_write")}
    required = call | counts | {"stable_prefix_hash": _NAME, "latency_ms": _REAL}
    _table("ledger", "", required, tokens | {"task_outcome": _NAME, "cost": _REAL})
    _index("ledger_in_order", "id")
    _index("ledger_by_run", "run_id")
    _table("tallies", "tenant run_id hour labels", {"run_id": _TEXT, "hour": _INT, "labels": _NAME, "figures": _BLOB})
    _index("tallies_by_hour", "hour")
    _table("outcomes", "", {"run_id": _TEXT, "recorded": _REAL, "outcome": _NAME, "corrections": _BLOB})
    _index("outcomes_by_run", "run_id")
    _table("audit", "", {"time": _REAL, "action": _NAME, "subject": _TEXT, "actor": _TEXT, "detail": _TEXT})
    _index("audit_in_order", "id")
