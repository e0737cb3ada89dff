"""Opens the database, and brings its schema up to date."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from ctxplan.core.errors import StoreError
from ctxplan.store.schema import REVISION, metadata

_version = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


class Database:
    def __init__(self, location: str) -> None:
        self.location = location
        # SQLite has one writer, and makes the others poll. A lock lets our own threads queue instead.
        self._writer = threading.Lock()
        path = Path(location).expanduser()
        with self._errors("open"):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            os.close(os.open(path, os.O_CREAT | os.O_RDONLY, 0o600))  # SQLite gives its journals the same mode
        self._engine = sa.create_engine(
            sa.URL.create("sqlite", database=str(path)),
            connect_args={"timeout": 10},
            hide_parameters=True,
            max_overflow=-1,
            pool_use_lifo=True,
        )
        sa.event.listen(self._engine, "connect", _configure)
        self._upgrade()

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._errors("read"), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        with self._errors("write"), self._writer, self._engine.begin() as connection:
            yield connection

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, sqlite3.Error, OSError) as error:
            cause = getattr(error, "orig", None) or getattr(error, "strerror", None) or error
            raise StoreError(f"cannot {verb} the store {self.location}: {cause}") from error

    def _upgrade(self) -> None:
        with self._errors("open"), self._engine.connect() as connection:
            if _revision(connection) == REVISION:
                return
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # another process may be starting too
            found = _revision(connection)
            if found is None and sa.inspect(connection).get_table_names():
                raise StoreError(f"{self.location} is a database, but not a ctxplan store")
            if found is None:
                _create(connection)
            elif found > REVISION:
                raise StoreError(
                    f"the store {self.location} is from a newer ctxplan (format {found}): upgrade to open it"
                )
            elif found < REVISION:
                migrate(connection)
            connection.commit()
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def _configure(connection: sqlite3.Connection, _: object) -> None:
    # A commit survives the process being killed. A power cut may lose the last few, and never corrupts.
    connection.execute("PRAGMA synchronous = NORMAL")


def _revision(connection: sa.Connection) -> str | None:
    return connection.scalar(sa.select(_version)) if sa.inspect(connection).has_table(_version.name) else None


def _create(connection: sa.Connection) -> None:
    """A new store skips Alembic, whose import alone would add a quarter of a second to starting up."""
    metadata.create_all(connection)
    _version.create(connection)
    connection.execute(_version.insert().values(version_num=REVISION))


def migrate(connection: sa.Connection) -> None:
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", "ctxplan.store:migrations")
    command.upgrade(settings, "head")
