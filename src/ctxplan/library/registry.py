"""All that the sessions of one planner share."""

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from ctxplan.config import store_location
from ctxplan.core.settings import Settings
from ctxplan.engine import Engine
from ctxplan.library.errors import CatalogError
from ctxplan.library.latches import Latches
from ctxplan.library.rules import ALWAYS
from ctxplan.library.sources import Source, make_catalog
from ctxplan.library.summaries import SUMMARY, Summariser
from ctxplan.optimize.draft import Rule
from ctxplan.store import Database, Store


@dataclass
class Registry:
    settings: Settings
    rules: Sequence[Rule]
    clock: Callable[[], float]
    budget: int | None
    sources: dict[str, Source] = field(default_factory=dict)
    """Replaced and never changed, so that a call under way sees one catalog."""
    summariser: Summariser | None = None
    latches: Latches = field(default_factory=Latches)
    _store: Store | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, sources: Iterable[Source]) -> None:
        with self._lock:
            catalog = make_catalog([*self.sources.values(), *sources])
            if SUMMARY in catalog:
                raise CatalogError(f"the id {SUMMARY!r} is kept for the summariser")
            self.sources = catalog

    def with_dependents(self, ids: Sequence[str]) -> set[str]:
        """All that goes stale with these sources, or with every latched one if none is named."""
        sources = self.sources
        for id in ids:
            if id not in sources:
                raise CatalogError(f"there is no source {id!r}")
            if not sources[id].spec.latched:
                raise CatalogError(f"source {id!r} is fetched for every call, so there is nothing to invalidate")
        stale = set(ids or sources)
        for id, source in sources.items():
            if stale.intersection(source.spec.depends_on):
                stale.add(id)
        return stale

    def store(self) -> Store:
        """Opened on first use, so that planning alone touches no file."""
        with self._lock:
            self._store = self._store or Store(Database(store_location(self.settings)), self.settings.tenant)
            return self._store

    def engine(self, upstream: str | None) -> Engine:
        """`upstream` is where the client sends its requests, which prices and statistics depend on."""
        settings = replace(self.settings, upstream=upstream)
        return Engine(self.store(), settings, self.clock, rules=self.rules, always=ALWAYS)

    def close(self) -> None:
        with self._lock:
            if self._store:
                self._store.database.close()
            self._store = None
