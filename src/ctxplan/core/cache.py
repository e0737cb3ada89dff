"""What the provider's cache holds of a prompt, as far as we can count on it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

from ctxplan.core.blocks import shared_length
from ctxplan.core.snapshot import Snapshot


def unchanged(snapshot: Snapshot, ids: Sequence[str]) -> int:
    """How many leading blocks are as they were last sent."""
    return shared_length(snapshot.layout.head + snapshot.layout.history, ids)


def idle(snapshot: Snapshot) -> float:
    """Lifetimes run from the start of a request. A reported miss says nothing, since that call warmed the cache."""
    return snapshot.now - snapshot.previous.started if snapshot.previous else float("inf")


def live_entries(snapshot: Snapshot, model: str, intact: int, ends: Sequence[int]) -> Sequence[int]:
    """The lengths, ascending from 0, of the prefixes that a request could read, given `intact` unchanged blocks.

    `ends` holds each prefix's estimated tokens, since a provider keeps none below its minimum.
    Where entries need markers, only those of the previous request count. Any other may have expired unseen.
    """
    profile, pause = snapshot.profile, idle(snapshot)
    if snapshot.previous is None or snapshot.previous.model != model:
        return [0]
    cacheable = range(bisect_left(ends, profile.min_cached / snapshot.token_scale, lo=1), intact + 1)
    if not profile.uses_markers:
        return [0, *cacheable] if pause <= profile.lifetime else [0]
    return [0, *(each.end for each in snapshot.layout.markers if each.end in cacheable and pause <= each.lifetime)]


def entry_before(entries: Sequence[int], place: int) -> int:
    """The longest entry that survives an edit of the block at `place`."""
    return entries[bisect_right(entries, place) - 1]
