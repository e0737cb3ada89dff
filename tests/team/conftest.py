"""Here `rig` and `location` run each test on SQLite and on PostgreSQL."""

from support.postgres import location, postgres, rig  # noqa: F401
