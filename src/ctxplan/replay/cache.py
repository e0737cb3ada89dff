"""A provider's prompt cache, on the recording's clock. Prompts are lists of block ids."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf

from ctxplan.core.blocks import shared_length
from ctxplan.core.layout import Marker
from ctxplan.core.profiles import Profile
from ctxplan.core.usage import Usage

LOOK_BACK = 20  # blocks behind a marker in which an entry is still found


@dataclass(slots=True)
class _Prefix:
    longer: dict[str, "_Prefix"] = field(default_factory=dict)
    used: float = -inf
    lifetime: int = 0


class Cache:
    """One model's cache, as a tree of prefixes. A request costs only as many steps as it has new blocks."""

    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._ids: Sequence[str] = ()
        self._path = [_Prefix()]
        self._sent = -inf

    def charge(
        self, ids: Sequence[str], ends: Sequence[int], markers: Sequence[Marker], now: float, scale: float
    ) -> Usage:
        """`ends` has the estimated tokens in the first n blocks, which `scale` turns into the provider's."""
        shared, profile = self._follow(ids), self._profile
        prompt, least = round(ends[-1] * scale), profile.min_cached / scale
        if profile.cache == "breakpoints":
            markers = [*markers, Marker(len(ids), profile.lifetime)]
        hit = self._at_markers(markers, now) if profile.uses_markers else self._longest_prefix(shared, now)
        self._sent, read = now, round(ends[hit] * scale) if ends[hit] >= least else 0
        written = long = read
        for marker in markers if profile.uses_markers else ():
            if marker.end > hit and ends[marker.end] >= least:
                self._path[marker.end].used, self._path[marker.end].lifetime = now, marker.lifetime
                written = round(ends[marker.end] * scale)
                long = written if marker.lifetime > profile.lifetime else long
        return Usage(prompt, read, written - read, long - read)

    def _follow(self, ids: Sequence[str]) -> int:
        """Move to this prompt's path. Returns how many blocks it shares with the last one."""
        shared = shared_length(self._ids, ids)
        if not self._profile.uses_markers:
            for prefix in self._path[shared + 1 :]:
                prefix.used = self._sent
        del self._path[shared + 1 :]
        for id in ids[shared:]:
            self._path.append(self._path[-1].longer.setdefault(id, _Prefix()))
        self._ids = ids
        return shared

    def _at_markers(self, markers: Sequence[Marker], now: float) -> int:
        hits = [0]
        for marker in markers:
            for end in range(marker.end, max(0, marker.end - LOOK_BACK), -1):
                if now - self._path[end].used < self._path[end].lifetime:
                    self._path[end].used = now
                    hits.append(end)
                    break
        return max(hits)

    def _longest_prefix(self, shared: int, now: float) -> int:
        if now - self._sent >= self._profile.lifetime:
            return 0
        while shared + 1 < len(self._path) and now - self._path[shared + 1].used < self._profile.lifetime:
            shared += 1
        return shared
