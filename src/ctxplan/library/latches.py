"""Values that are fetched once, and kept until they are invalidated."""

import threading
from collections import Counter
from collections.abc import Iterable

from msgspec import Struct

from ctxplan.library.values import Value


class Latch(Struct, frozen=True):
    version: int
    """How often the source had been invalidated when its fetch began, so that a slow fetch cannot pass for fresh."""
    value: Value


class Latches:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latches: dict[str, Latch] = {}
        self._versions = Counter[str]()

    def version(self, id: str) -> int:
        return self._versions[id]

    def get(self, id: str, version: int) -> Value | None:
        latch = self._latches.get(id)
        return latch.value if latch and latch.version == version else None

    def keep(self, id: str, version: int, value: Value) -> Value:
        """The first writer wins, so that sessions which start together send the same prefix."""
        with self._lock:
            if id not in self._latches or self._latches[id].version < version:
                self._latches[id] = Latch(version, value)
            return self.get(id, version) or value

    def invalidate(self, ids: Iterable[str]) -> None:
        with self._lock:
            self._versions.update(ids)

    def copy(self) -> "Latches":
        twin = Latches()
        with self._lock:
            twin._latches, twin._versions = dict(self._latches), self._versions.copy()
        return twin
