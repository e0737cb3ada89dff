"""The store: artifacts, layouts, calls, the ledger and statistics, in SQLite or PostgreSQL."""

from ctxplan.store.database import Database
from ctxplan.store.records import Call, Commit, Event, Outcome, Predecessor, Stored
from ctxplan.store.scrub import PURGE, PURGED
from ctxplan.store.tenant import Store

__all__ = ["PURGE", "PURGED", "Call", "Commit", "Database", "Event", "Outcome", "Predecessor", "Store", "Stored"]
