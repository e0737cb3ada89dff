"""A bounded memo for facts about content, which clients resend on every call."""

from typing import Generic, TypeVar

T = TypeVar("T")
GENERATION = 1000  # requests
_requests = 0


def count_request() -> None:
    """Ages every memo, so that memory follows the conversations in progress and not those that have ended."""
    global _requests
    _requests += 1


class Memo(Generic[T]):
    """Keyed by content hash, so that it neither holds the content nor hashes it again, as `lru_cache` would.

    Two generations stand in for recency: what is not asked for during a whole generation is forgotten.
    One ends when it is full, or after `GENERATION` requests.
    Threads need no lock, since the worst that a race can do is forget.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity, self._weight, self._born = capacity, 0, _requests
        self._young: dict[str, tuple[T, int]] = {}
        self._old: dict[str, tuple[T, int]] = {}

    def get(self, key: str) -> T | None:
        if entry := self._young.get(key):
            return entry[0]
        if entry := self._old.get(key):
            return self.put(key, *entry)
        return None

    def take(self, key: str) -> T | None:
        """Remove a value, so that only the caller holds it."""
        entry = self._young.pop(key, None)
        self._weight -= entry[1] if entry else 0
        entry = entry or self._old.pop(key, None)
        return entry[0] if entry else None

    def put(self, key: str, value: T, weight: int = 1) -> T:
        if self._weight >= self._capacity or _requests - self._born >= GENERATION:
            self._old, self._young, self._weight, self._born = self._young, {}, 0, _requests
        self._young[key] = value, weight
        self._weight += weight
        return value
