import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from ctxplan.core.errors import NotFoundError, StoreError
from ctxplan.store import Database, Outcome, Store
from ctxplan.store.database import migrate
from ctxplan.store.schema import REVISION, metadata
from support.protocols import CHAT


def test_the_migrations_and_the_schema_agree():
    with sa.create_engine("sqlite://").begin() as connection:
        migrate(connection)
        context, inspector = MigrationContext.configure(connection), sa.inspect(connection)
        assert compare_metadata(context, metadata) == [] and context.get_current_revision() == REVISION
        for name, table in metadata.tables.items():
            assert inspector.get_pk_constraint(name)["constrained_columns"] == table.primary_key.columns.keys()


def test_a_new_folder_is_owner_only_and_any_name_will_do(tmp_path):
    path = tmp_path / "my data?" / "störe #1%20.db"
    Database(str(path)).close()
    assert path.stat().st_size and [stat.S_IMODE(each.stat().st_mode) for each in (path.parent, path)] == [0o700, 0o600]


def test_stores_opened_at_once_share_one_key(tmp_path):
    def key(_):
        with closing(Database(str(tmp_path / "store.db"))) as database:
            return Store(database).secret

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(key, range(8)))) == 1


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE mine (x)", "not a ctxplan store"),
        ("CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('9999')", "newer ctxplan"),
    ],
)
def test_a_database_that_is_not_ours_is_refused_and_left_alone(tmp_path, script, message):
    path = tmp_path / "other.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)
    before = path.read_bytes()
    with pytest.raises(StoreError, match=message):
        Database(str(path))
    assert path.read_bytes() == before


def test_a_file_or_folder_that_is_no_database_is_named(tmp_path):
    (notes := tmp_path / "notes.txt").write_text("My notes. " * 100)
    for path in (notes, tmp_path, notes / "store.db"):
        with pytest.raises(StoreError, match=f"cannot open the store {path}"):
            Database(str(path))


def test_a_missing_call_is_named(rig):
    for id, message in ((None, "no calls"), (7, "no call 7"), (10**30, "no call 1000")):
        with pytest.raises(NotFoundError, match=message):
            rig.store.call(id)


def test_an_outcome_reaches_only_its_runs_ledger_rows(rig):
    for run in ("a", "b"):
        rig.agent(CHAT, headers={"x-ctxplan-run": run}).ask()
    rig.store.record_outcome("a", "failure", ["Use tabs."])
    rig.store.record_outcome("a", "success", ["Run the linter."])
    assert [row.task_outcome for row in rig.store.ledger()] == ["success", None]
    assert rig.store.outcome("a") == Outcome("success", ("Use tabs.", "Run the linter."))
    assert rig.store.outcome("b") is None
    with pytest.raises(NotFoundError, match="no run c"):
        rig.store.record_outcome("c", "success")
