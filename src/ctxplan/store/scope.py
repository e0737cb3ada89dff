"""Keeps tenants apart. No query names a tenant: the compiler confines each one to its session's."""

from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

OWNER = sa.bindparam("owner", type_=sa.String)


class Owned(sa.Table):
    """A table whose rows each belong to one tenant."""

    inherit_cache = True


@compiles(Owned)
def _own_rows(table: Owned, compiler: SQLCompiler, **options: Any) -> str:
    """Wherever the table is read, the tenant's rows stand in for it. Both databases flatten that away."""
    name: str = compiler.visit_table(table, **options)  # type: ignore[no-untyped-call]
    if options.get("iscrud") or not options.get("asfrom"):
        return name
    rows = f"(SELECT * FROM {name} WHERE tenant = {compiler.process(OWNER)})"
    alias = options.get("enclosing_alias")
    return rows if alias is not None and alias.element is table else f"{rows} AS {name}"


def confined(statement: sa.ClauseElement) -> sa.ClauseElement:
    """The statement, able to write the tenant's rows only."""
    if isinstance(statement, sa.Insert) and isinstance(statement.table, Owned):
        return statement.values(tenant=OWNER)
    if isinstance(statement, sa.Update | sa.Delete) and isinstance(statement.table, Owned):
        return statement.where(statement.table.c.tenant == OWNER)
    return statement
