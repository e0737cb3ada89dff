"""One tenant's view of the database. Nothing else runs a query."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
import sqlalchemy as sa
from msgspec.json import encode

from ctxplan.core.artifacts import Artifact
from ctxplan.core.errors import NotFoundError, StoreError
from ctxplan.core.layout import Delta, Layout, Splice, delta, rebuild
from ctxplan.core.memo import Memo
from ctxplan.core.request import Kept
from ctxplan.core.snapshot import Progress, Statistics
from ctxplan.core.trace import LedgerRow, Trace
from ctxplan.store import queries
from ctxplan.store.database import Database
from ctxplan.store.records import Call, Commit, Outcome, Predecessor, Stored

T = TypeVar("T")


class Store:
    def __init__(self, database: Database, tenant: str = "") -> None:
        self.database = database
        self._owner = {"owner": tenant}
        self._layouts = Memo[Layout](capacity=300_000)  # blocks; a stored layout never changes, so this is never stale
        self.secret: bytes = self._value(queries.secret) or self._new_secret()

    def _new_secret(self) -> bytes:
        with self.database.writing() as connection:
            connection.execute(queries.add_tenant, self._owner | {"secret": secrets.token_bytes(32)})
        return bytes(self._value(queries.secret))

    def _rows(self, query: sa.Executable, **values: Any) -> Sequence[Any]:
        with self.database.reading() as connection:
            return connection.execute(query, self._owner | values).all()

    def _value(self, query: sa.Executable, **values: Any) -> Any:
        return next((row[0] for row in self._rows(query, **values)), None)

    def artifact(self, ref: str) -> Artifact | None:
        content = self._value(queries.artifact, ref=ref)
        return _decode(content, Artifact) if content else None

    def layout(self, id: str) -> Stored:
        if layout := self._layouts.get(id):
            return Stored(id, layout)
        rows = self._rows(queries.lineage, id=id)
        if not rows or rows[0].parent is not None:
            raise StoreError(f"the store {self.database.location} has lost part of the layout {id}")
        return self._remember(id, rebuild(_decode(row.delta, Delta) for row in rows))

    def _remember(self, id: str, layout: Layout) -> Stored:
        return Stored(id, self._layouts.put(id, layout, weight=20 + len(layout.history) + len(layout.folds)))

    def predecessor(self, keys: Sequence[str], reply: str, thinking: str) -> Predecessor | None:
        """The call with the longest of these histories, or without `keys` the one that gave this reply."""
        query = queries.call_by_key if keys else queries.call_by_reply
        return next(map(_predecessor, self._rows(query, keys=keys, reply=reply, thinking=thinking)), None)

    def continued(self, handle: str) -> Predecessor | None:
        """The newest call whose reply the provider keeps, and the client knows by this id."""
        return next(map(_predecessor, self._rows(queries.call_by_handle, handle=handle)), None)

    def went_on_otherwise(self, progress: Progress, key: str) -> bool:
        """Whether the conversation has already gone on from that call with a different request."""
        return bool(
            self._rows(queries.other_successor, conversation=progress.conversation, step=progress.step, key=key)
        )

    def statistics(self, subject: str) -> Statistics:
        seen = self._value(queries.seen, subject=subject)
        return _decode(seen, Statistics) if seen else Statistics()

    def commit(self, commit: Commit, call: Call) -> tuple[Stored, int]:
        """Make a layout durable, and the call that sends it. If the id is taken, the first writer's layout wins."""
        row = {"id": commit.id, "parent": commit.parent.id, "delta": encode(delta(commit.parent.layout, commit.layout))}
        originals = [
            self._owner | {"ref": artifact.ref, "created": call.progress.started, "content": encode(artifact)}
            for artifact in commit.artifacts
        ]
        with self.database.writing() as connection:
            first = connection.execute(queries.add_layout, self._owner | row).first()
            if originals:
                connection.execute(queries.add_artifact, originals)
            call_id = self._put_call(connection, call)
        return self._remember(commit.id, commit.layout) if first else self.layout(commit.id), call_id

    def finish(
        self, call: Call, rows: Sequence[LedgerRow], subject: str, learn: Callable[[Statistics], Statistics]
    ) -> None:
        with self.database.writing() as connection:
            call_id = self._put_call(connection, call)
            if rows:
                entries = [self._owner | msgspec.structs.asdict(row) | {"call": call_id} for row in rows]
                connection.execute(queries.add_ledger_row, entries)
            seen = connection.scalar(queries.seen, self._owner | {"subject": subject})
            learnt = learn(_decode(seen, Statistics) if seen else Statistics())
            connection.execute(queries.set_seen, self._owner | {"subject": subject, "seen": encode(learnt)})

    def _put_call(self, connection: sa.Connection, call: Call) -> int:
        row: dict[str, Any] = self._owner | {
            "conversation": call.progress.conversation,
            "run_id": call.run_id,
            "step": call.progress.step,
            "started": call.progress.started,
            "key": call.key,
            "depth": call.depth,
            "layout": call.layout,
            "reply": call.reply,
            "thinking": call.thinking,
            "splice": encode(call.splice) if call.splice else None,
            "handle": call.kept.handle if call.kept else None,
            "kept": encode(call.kept) if call.kept else None,
            "progress": encode(call.progress),
            "trace": encode(call.trace),
        }
        if call.id:
            connection.execute(queries.update_call, row | {"call": call.id})
            return call.id
        return int(connection.execute(queries.add_call, row).inserted_primary_key[0])  # type: ignore[index]

    def call(self, id: int | None = None) -> Call:
        """That call, or the newest."""
        rows = (
            self._rows(queries.newest_calls, limit=1)
            if id is None
            else self._rows(queries.call, id=id if abs(id) < 2**63 else 0)
        )
        if not rows:
            raise NotFoundError(f"the store {self.database.location} has no {'calls' if id is None else f'call {id}'}")
        return _call(rows[0])

    def calls(self, limit: int) -> list[Call]:
        """The newest calls, oldest first."""
        return [_call(row) for row in reversed(self._rows(queries.newest_calls, limit=limit))]

    def record_outcome(self, run_id: str, outcome: str, corrections: Sequence[str] = ()) -> None:
        row = {"run_id": run_id, "recorded": time.time(), "outcome": outcome, "corrections": encode(list(corrections))}
        with self.database.writing() as connection:
            marked = connection.execute(
                queries.set_task_outcome, self._owner | {"run": run_id, "task_outcome": outcome}
            )
            if not marked.rowcount:
                raise NotFoundError(f"the store {self.database.location} has no run {run_id}")
            connection.execute(queries.add_outcome, self._owner | row)

    def outcome(self, run_id: str) -> Outcome | None:
        rows = self._rows(queries.outcomes_of, run=run_id)
        corrections = tuple(each for row in rows for each in _decode(row.corrections, list[str]))
        return Outcome(rows[-1].outcome, corrections) if rows else None

    def ledger(self) -> Iterator[LedgerRow]:
        with self.database.reading() as connection:
            for row in connection.execute(queries.ledger_rows, self._owner):
                yield LedgerRow(*(getattr(row, name) for name in LedgerRow.__struct_fields__))


def _predecessor(row: Any) -> Predecessor:
    splice, kept = _decode(row.splice, Splice) if row.splice else None, _decode(row.kept, Kept) if row.kept else None
    return Predecessor(row.key, row.layout, _decode(row.progress, Progress), row.reply, splice, kept)


def _call(row: Any) -> Call:
    progress, trace = _decode(row.progress, Progress), _decode(row.trace, Trace)
    splice = _decode(row.splice, Splice) if row.splice else None
    return Call(row.run_id, row.key, row.depth, row.layout, progress, trace, row.reply, row.thinking, splice, row.id)


def _decode(content: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise StoreError(f"the store holds a corrupt {kind.__name__.lower()}: {error}") from error
