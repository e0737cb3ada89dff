"""A near-repeat of an output, as what differs from the earlier one."""

from bisect import bisect_left
from collections import defaultdict

from ctxplan.core.tokens import estimate
from ctxplan.reducers.sheet import Sheet
from ctxplan.reducers.signs import ERROR, SEAM, TEST_SUMMARY
from ctxplan.reducers.types import Origin, Preview
from ctxplan.reducers.wrappers import unwrap

_SHORTEST_RUN = 3
_MOST_GONE = 3  # so few lines are quoted when they vanish; more are counted


def difference(text: str, earlier: str) -> Preview | None:
    """New and changed lines verbatim, and a marker for each run that `earlier` has too. None unless much shorter."""
    output, old_output = unwrap(text), unwrap(earlier)
    new = Sheet(output.text, 1000, Origin(), output.first_line)
    old = Sheet(old_output.text, 1000, Origin(), old_output.first_line)
    always = {new.all[-1], *new.find(TEST_SUMMARY)[-4:], *new.find(ERROR)[:3], *new.find(SEAM)[:8]}
    runs = _common_runs(new.lines, old.lines)
    shown, position = [], 0
    for start, stop in _split(runs, always):
        if sum(map(len, new.lines[start:stop])) > 60:
            shown += [*new.lines[position:start], new.marker(start, stop, verb="unchanged")]
            position = stop
    shown += [*new.lines[position:], *_gone(new, old)]
    preview = Preview("difference", "\n".join(shown), output.wrapper)
    return preview if position and estimate(preview.render("")) + 50 < estimate(text) / 2 else None


def _common_runs(new: list[str], old: list[str]) -> list[tuple[int, int]]:
    """Ranges of `new` that stand in `old` too, line after line. Greedy, with a few candidates for each."""
    places = defaultdict(list)
    for index in range(len(old) - _SHORTEST_RUN + 1):
        places[hash(tuple(old[index : index + _SHORTEST_RUN]))].append(index)
    runs, start, cursor = [], 0, 0
    while start < len(new):
        candidates = places.get(hash(tuple(new[start : start + _SHORTEST_RUN])))
        length = 0
        if candidates:
            place = candidates[bisect_left(candidates, cursor) % len(candidates)]
            while (
                start + length < len(new) and place + length < len(old) and new[start + length] == old[place + length]
            ):
                length += 1
            runs.append((start, start + length))
            cursor = place + length
        start += max(1, length)
    return runs


def _split(runs: list[tuple[int, int]], always: set[int]) -> list[tuple[int, int]]:
    """The runs, less the lines that are shown even when unchanged."""
    pieces: list[tuple[int, int]] = []
    for start, stop in runs:
        cuts = sorted(index for index in always if start <= index < stop)
        pieces += zip([start, *(cut + 1 for cut in cuts)], [*cuts, stop], strict=True)
    return pieces


def _gone(new: Sheet, old: Sheet) -> list[str]:
    """Without this, a file that left a listing or an error that was fixed would leave no trace."""
    present = set(new.lines)
    gone = [index for index in old.all if old.lines[index] not in present and old.lines[index].strip()]
    if not gone:
        return []
    changed = {new.shape(index) for index in _fresh(new, old)}
    gone = [index for index in gone if old.shape(index) not in changed] or gone
    quoted = " | ".join(old.lines[index].strip()[:120] for index in gone[:_MOST_GONE])
    more = f" | and {len(gone) - _MOST_GONE} more" if len(gone) > _MOST_GONE else ""
    return [f"[… only in the earlier output: {quoted}{more}]"]


def _fresh(new: Sheet, old: Sheet) -> list[int]:
    known = set(old.lines)
    return [index for index in new.all if new.lines[index] not in known]
