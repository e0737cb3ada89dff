"""The store: artifacts, layouts, calls, the ledger and statistics, in SQLite."""

from ctxplan.store.database import Database
from ctxplan.store.records import Call, Commit, Outcome, Predecessor, Stored
from ctxplan.store.tenant import Store

__all__ = ["Call", "Commit", "Database", "Outcome", "Predecessor", "Store", "Stored"]
