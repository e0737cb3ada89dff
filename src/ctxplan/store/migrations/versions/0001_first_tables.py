"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_SERIAL = sa.BigInteger().with_variant(sa.Integer, "sqlite")


def _required(**types: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in types.items()]


def upgrade() -> None:
    text, number, blob = sa.String, sa.Integer, sa.LargeBinary
    op.create_table("tenants", *_required(tenant=text, secret=blob), sa.PrimaryKeyConstraint("tenant"))
    op.create_table(
        "artifacts",
        *_required(tenant=text, ref=text, created=sa.Double, content=blob),
        sa.PrimaryKeyConstraint("tenant", "ref"),
    )
    op.create_table(
        "layouts",
        *_required(tenant=text, id=text, delta=blob),
        sa.Column("parent", text),
        sa.PrimaryKeyConstraint("tenant", "id"),
    )
    op.create_table(
        "statistics", *_required(tenant=text, subject=text, seen=blob), sa.PrimaryKeyConstraint("tenant", "subject")
    )
    op.create_table(
        "calls",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required(tenant=text, conversation=text, run_id=sa.Text, step=number, started=sa.Double),
        *_required(depth=number, layout=text, progress=blob, trace=blob),
        *(sa.Column(name, text) for name in ("key", "reply", "thinking", "handle")),
        *(sa.Column(name, blob) for name in ("splice", "kept")),
        sqlite_autoincrement=True,
    )
    op.create_index("calls_by_key", "calls", ["tenant", "key"])
    op.create_index("calls_by_handle", "calls", ["tenant", "handle"])
    op.create_index("calls_by_reply", "calls", ["tenant", "reply"])
    op.create_index("calls_by_conversation", "calls", ["tenant", "conversation", "step"])
    op.create_table(
        "ledger",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required(tenant=text, call=sa.BigInteger, run_id=sa.Text, step=number, timestamp=sa.Double),
        *_required(model=sa.Text, provider=text, stable_prefix_hash=text, latency_ms=sa.Double),
        *_required(context_blocks=number, artifact_previews=number, restores=number),
        *(sa.Column(f"{name}_tokens", sa.BigInteger) for name in ("input", "output", "cache_read", "cache_write")),
        sa.Column("task_outcome", text),
        sa.Column("cost", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "outcomes",
        sa.Column("id", _SERIAL, primary_key=True),
        *_required(tenant=text, run_id=sa.Text, recorded=sa.Double, outcome=text, corrections=blob),
        sqlite_autoincrement=True,
    )
