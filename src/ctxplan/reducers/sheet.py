"""Choose lines within a budget, and show them in order with every gap marked."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from ctxplan.core.pieces import line_spans, split_lines
from ctxplan.core.tokens import estimate
from ctxplan.reducers.encoded import is_encoded_row, without_blobs
from ctxplan.reducers.signs import SEAM
from ctxplan.reducers.skim import skim
from ctxplan.reducers.terminal import plain
from ctxplan.reducers.types import Origin

MARKER_TOKENS = 10
_LONG = 400  # patterns see this much of a line
_HASH = re.compile(rb"\b[a-f-]{3,}\b")

Describe = Callable[[int, int], str]


class Sheet:
    """An output's lines, and those kept so far. Reducers call `keep` for what matters most first."""

    def __init__(self, text: str, budget: int, origin: Origin, first_line: int = 1) -> None:
        self.text = plain(text).removesuffix("\n")
        self.lines = split_lines(self.text)
        self._examined = skim(self.text, len(self.lines))  # the lines that `find` and `distinct` know of
        self.budget, self.origin, self.first_line = budget, origin, first_line
        self.counted = True  # False for derived text, whose line numbers are not the original's
        self.kept: dict[int, str] = {}
        self.spent = MARKER_TOKENS
        long_lines = sum([len(self.lines[index]) > _LONG for index in self._examined])
        self.width = max(100, int(0.8 * budget / max(1, long_lines)))  # tokens for any one line
        self.keep(self.find(SEAM)[:8], 1)

    @cached_property
    def _searched(self) -> str:
        return "\n" + "\n".join([self.lines[index][:_LONG] for index in self._examined])

    @cached_property
    def _without_digits(self) -> dict[int, bytes]:
        return dict(zip(self._examined, _drop_digits(self._searched).split(b"\n")[1:], strict=True))

    @property
    def all(self) -> range:
        return range(len(self.lines))

    @property
    def left(self) -> float:
        """The share of the budget not yet spent."""
        return 1 - self.spent / self.budget

    def find(self, pattern: re.Pattern[str]) -> list[int]:
        """The lines that match, in order."""
        found, index, position = {}, -1, 0
        for match in _matches(pattern, self._searched):
            index += self._searched.count("\n", position, match.start() + 1)
            position = match.start() + 1
            found[self._examined[index]] = True
        return list(found)

    def shape(self, index: int) -> bytes:
        """What a line shares with its repeats: all but numbers and hashes."""
        return _HASH.sub(b"", _drop_digits(self.lines[index][:_LONG]))

    def distinct(self, indexes: Iterable[int]) -> list[int]:
        """The first line of each shape."""
        rough: dict[bytes, int] = {}
        for index in filter(self._without_digits.__contains__, indexes):
            rough.setdefault(self._without_digits[index], index)
        firsts: dict[bytes, int] = {}
        for line, index in rough.items():
            firsts.setdefault(_HASH.sub(b"", line), index)
        return list(firsts.values())

    def unrepeated(self, indexes: range) -> list[int]:
        """The lines that are not an exact copy of an earlier one."""
        return sorted({self.lines[index]: index for index in reversed(indexes)}.values())

    def keep(self, indexes: Iterable[int], share: float) -> None:
        """Keep lines in the order given, until they have cost this share of the budget."""
        limit = min(self.spent + share * self.budget, 2 * self.budget)
        for index in indexes:
            if self.spent >= limit:
                break
            if index not in self.kept and 0 <= index < len(self.lines) and not self._inside_blob(index):
                self.kept[index] = line = clip(without_blobs(self.lines[index]), self.width)
                self.spent += estimate(line) + 1 + MARKER_TOKENS * (self._open(index - 1) + self._open(index + 1) - 1)

    def keep_ends(self, head: float, tail: float) -> None:
        """Keep the first and last lines, and more of each end while it does not repeat itself."""
        self.keep([self.all[-1], 0], 2)
        self.keep(self.distinct(reversed(self.all[-60:])), tail)
        self.keep(self.distinct(self.all[:60]), head)

    def render(self, describe: Describe = lambda start, stop: "", verb: str = "omitted") -> str:
        """`describe` may say what a gap, from `start` up to `stop`, held."""
        shown, start = [], 0
        for stop in [*sorted(self.kept), len(self.lines)]:
            if stop - start <= 3 and sum(len(line) + 1 for line in self.lines[start:stop]) <= 40:
                shown += self.lines[start:stop]  # cheaper than its marker
            else:
                shown.append(self.marker(start, stop, describe(start, stop), verb))
            if stop in self.kept:
                shown.append(self.kept[stop])
            start = stop + 1
        return "\n".join(shown)

    def marker(self, start: int, stop: int, note: str = "", verb: str = "omitted") -> str:
        first, last = self.first_line + start, self.first_line + stop - 1
        span = f"line {first}" if first == last else f"lines {first}-{last}"
        if not self.counted:
            span = "text"
        return f"[… {span} {verb}{': ' if note else ''}{note}]"

    def _open(self, index: int) -> bool:
        return 0 <= index < len(self.lines) and index not in self.kept

    def _inside_blob(self, index: int) -> bool:
        return index > 0 and is_encoded_row(self.lines[index]) and is_encoded_row(self.lines[index - 1])


def _drop_digits(text: str) -> bytes:
    return text.encode(errors="replace").translate(None, b"0123456789")


def _matches(pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    for start, end in line_spans(text):
        yield from pattern.finditer(text, start, end)


def clip(line: str, tokens: int) -> str:
    """A line cut to about this many tokens, with both its ends."""
    if len(line) <= tokens:
        return line
    start = line[: tokens * 8]
    room = tokens * len(start) // estimate(start)
    if len(line) <= room + 80:
        return line
    head, tail = room * 3 // 4, room // 4
    return f"{line[:head]}[… {len(line) - head - tail} characters omitted]{line[len(line) - tail :]}"


def from_both_ends(indexes: Sequence[int]) -> Iterable[int]:
    """First, last, second and so on: the first error is often the cause, and the last the verdict."""
    return (indexes[~(n // 2) if n % 2 else n // 2] for n in range(len(indexes)))


def around(indexes: Iterable[int], before: int, after: int) -> Iterable[int]:
    return (near for index in indexes for near in range(index - before, index + after + 1))


def in_turns(groups: Iterable[Sequence[int]], step: int = 1) -> Iterable[int]:
    """A few lines of each group, then a few more of each, so that one large group cannot crowd out the rest."""
    waiting, start = list(groups), 0
    while waiting := [group for group in waiting if len(group) > start]:
        for group in waiting:
            yield from group[start : start + step]
        start += step
