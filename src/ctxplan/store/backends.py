"""All that differs between SQLite and PostgreSQL."""

import os
import sqlite3
import threading
import zlib
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any, Protocol

import sqlalchemy as sa

from ctxplan.core.errors import NotFoundError, SettingsError, StoreError

_WAIT = 10  # seconds, for a lock or a connection
_POOL: dict[str, Any] = {"isolation_level": "AUTOCOMMIT", "pool_reset_on_return": None, "pool_use_lifo": True}


class Backend(Protocol):
    BEGIN_SNAPSHOT: str
    location: str
    """For messages. It holds no password."""
    engine: sa.Engine
    queue: AbstractContextManager[Any]
    """Held around a transaction."""

    def begin(self, cursor: Any, tenant: str, exclusive: bool) -> None:
        """Begin to write. An exclusive transaction runs beside no other of the same tenant."""

    def adopt(self, cursor: Any) -> None:
        """Settle the database's options, now that it is known to be a store."""

    def size(self, cursor: Any) -> int:
        """Quick, and never less than the bytes that the rows hold uncompressed."""

    def wipe(self, cursor: Any) -> None:
        """Remove what deleted rows have left behind."""


def open_backend(location: str, create: bool) -> Backend:
    return Postgres(location) if "://" in location else SQLite(location, create)


class SQLite:
    BEGIN_SNAPSHOT = "BEGIN"

    def __init__(self, location: str, create: bool) -> None:
        self.location, path = location, Path(location).expanduser()
        try:
            if not (create or (path.is_file() and path.stat().st_size)):
                raise no_store(location)
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Never open a file that exists: closing it would release the locks of this process's connections.
            with suppress(FileExistsError):
                os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))  # SQLite gives its journals the same mode
        except OSError as error:
            raise StoreError(f"cannot open the store {location}: {error.strerror}") from error
        # SQLite has one writer, and makes the others poll. A lock lets our own threads queue instead.
        self.queue: AbstractContextManager[Any] = threading.Lock()
        url = sa.URL.create("sqlite", database=str(path))
        self.engine = sa.create_engine(
            url, connect_args={"timeout": _WAIT}, paramstyle="named", max_overflow=-1, pool_size=16, **_POOL
        )
        sa.event.listen(self.engine, "connect", _configure)

    def begin(self, cursor: Any, tenant: str, exclusive: bool) -> None:
        cursor.execute("BEGIN IMMEDIATE")

    def adopt(self, cursor: Any) -> None:
        with suppress(sqlite3.OperationalError):  # it does not wait for a lock, whose holder is starting too
            cursor.execute("PRAGMA journal_mode = WAL").fetchall()

    def size(self, cursor: Any) -> int:
        used = "SELECT (page_count - freelist_count) * page_size"
        return int(
            cursor.execute(f"{used} FROM pragma_page_count, pragma_freelist_count, pragma_page_size").fetchone()[0]
        )

    def wipe(self, cursor: Any) -> None:
        """Freed pages are zeroed already, but a page in use can keep stale copies of rows that moved out of it."""
        cursor.execute("VACUUM")
        if cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise sqlite3.OperationalError("a reader is holding on to its write-ahead log")


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # A commit survives the process being killed. A power cut may lose the last few, and never corrupts.
    connection.execute("PRAGMA synchronous = NORMAL")
    connection.execute("PRAGMA secure_delete = ON")
    connection.execute("PRAGMA wal_autocheckpoint = 8000")  # each one waits for the disk, within somebody's call
    connection.execute(f"PRAGMA journal_size_limit = {64 * 2**20}")


class Postgres:
    BEGIN_SNAPSHOT = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"

    def __init__(self, location: str) -> None:
        try:
            url = sa.make_url(location)
        except (sa.exc.ArgumentError, ValueError):
            raise SettingsError("the store's URL is not valid: expected postgresql://USER@HOST/DATABASE") from None
        if url.drivername not in ("postgresql", "postgres"):
            raise SettingsError(f"the store must be a file's path or a postgresql:// URL, not {url.drivername}://")
        self.location = url.set(query={}).render_as_string(hide_password=True)
        self.queue: AbstractContextManager[Any] = nullcontext()
        patience = {"connect_timeout": str(_WAIT), "tcp_user_timeout": str(3000 * _WAIT), "application_name": "ctxplan"}
        url = url.set(drivername="postgresql+psycopg", query=patience | dict(url.query))
        try:
            self.engine = sa.create_engine(url, pool_pre_ping=True, pool_size=10, max_overflow=2, **_POOL)
        except ImportError as error:
            raise StoreError("a store on PostgreSQL needs ctxplan's `postgres` extra") from error

    def begin(self, cursor: Any, tenant: str, exclusive: bool) -> None:
        lock = "pg_advisory_xact_lock" if exclusive else "pg_advisory_xact_lock_shared"
        # A replica that hangs within a transaction must not hold up the others.
        limits = f"SET LOCAL idle_in_transaction_session_timeout = '{6 * _WAIT}s'"
        limits += "" if exclusive else f"; SET LOCAL lock_timeout = '{_WAIT}s'"
        key = zlib.crc32(f"ctxplan {tenant}".encode())
        cursor.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {limits}; SELECT {lock}({key})", prepare=False)

    def adopt(self, cursor: Any) -> None:
        pass

    def size(self, cursor: Any) -> int:
        return 2**63  # it compresses, so its files' size is no bound

    def wipe(self, cursor: Any) -> None:
        cursor.execute("VACUUM artifacts, layouts, calls, outcomes")


def no_store(location: str) -> NotFoundError:
    return NotFoundError(f"there is no store at {location}: name one with --store, or run `ctxplan serve` first")
