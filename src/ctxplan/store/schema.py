"""The tables. A change here needs a migration, and a new `REVISION`."""

from sqlalchemy import BigInteger, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table, Text

REVISION = "0001"

metadata = MetaData()
_Serial = BigInteger().with_variant(Integer, "sqlite")


def _tenant(primary_key: bool = False) -> Column[str]:
    return Column("tenant", String, nullable=False, primary_key=primary_key)


tenants = Table("tenants", metadata, _tenant(primary_key=True), Column("secret", LargeBinary, nullable=False))

artifacts = Table(
    "artifacts",
    metadata,
    _tenant(primary_key=True),
    Column("ref", String, primary_key=True),
    Column("created", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
)

layouts = Table(
    "layouts",
    metadata,
    _tenant(primary_key=True),
    Column("id", String, primary_key=True),
    Column("parent", String),
    Column("delta", LargeBinary, nullable=False),
)

calls = Table(
    "calls",
    metadata,
    Column("id", _Serial, primary_key=True),
    _tenant(),
    Column("conversation", String, nullable=False),
    Column("run_id", Text, nullable=False),
    Column("step", Integer, nullable=False),
    Column("started", Double, nullable=False),
    Column("key", String),  # the hash of the client's history; null once the call has failed
    Column("depth", Integer, nullable=False),
    Column("layout", String, nullable=False),
    Column("reply", String),
    Column("thinking", String),
    Column("splice", LargeBinary),
    Column("handle", String),  # the id by which the client can continue from the reply
    Column("kept", LargeBinary),
    Column("progress", LargeBinary, nullable=False),
    Column("trace", LargeBinary, nullable=False),
    Index("calls_by_key", "tenant", "key"),
    Index("calls_by_reply", "tenant", "reply"),
    Index("calls_by_handle", "tenant", "handle"),
    Index("calls_by_conversation", "tenant", "conversation", "step"),
    sqlite_autoincrement=True,
)

ledger = Table(
    "ledger",
    metadata,
    Column("id", _Serial, primary_key=True),
    _tenant(),
    Column("call", BigInteger, nullable=False),
    Column("run_id", Text, nullable=False),
    Column("step", Integer, nullable=False),
    Column("timestamp", Double, nullable=False),
    Column("model", Text, nullable=False),
    Column("provider", String, nullable=False),
    Column("input_tokens", BigInteger),
    Column("output_tokens", BigInteger),
    Column("cache_read_tokens", BigInteger),
    Column("cache_write_tokens", BigInteger),
    Column("stable_prefix_hash", String, nullable=False),
    Column("context_blocks", Integer, nullable=False),
    Column("artifact_previews", Integer, nullable=False),
    Column("restores", Integer, nullable=False),
    Column("latency_ms", Double, nullable=False),
    Column("task_outcome", String),
    Column("cost", Double),
    sqlite_autoincrement=True,
)

outcomes = Table(
    "outcomes",
    metadata,
    Column("id", _Serial, primary_key=True),
    _tenant(),
    Column("run_id", Text, nullable=False),
    Column("recorded", Double, nullable=False),
    Column("outcome", String, nullable=False),
    Column("corrections", LargeBinary, nullable=False),
    sqlite_autoincrement=True,
)

statistics = Table(
    "statistics",
    metadata,
    _tenant(primary_key=True),
    Column("subject", String, primary_key=True),
    Column("seen", LargeBinary, nullable=False),
)
