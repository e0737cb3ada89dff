"""Picks the lines of a huge output that are worth a close look, many times faster than patterns could."""

from collections.abc import Iterator, Sequence

from ctxplan.reducers.signs import ALARMS

_HUGE = 4_000_000  # characters
_END = 2500  # lines


def skim(text: str, lines: int) -> Sequence[int]:
    """The indexes of the lines at both ends, and of those that may tell of trouble. All, unless the text is huge."""
    if len(text) <= _HUGE or lines <= 2 * _END:
        return range(lines)
    found, index, position = {*range(_END), *range(lines - _END, lines)}, 0, 0
    for end in sorted({end for word in ALARMS for end in _line_ends(text, word)}):
        index += text.count("\n", position, end)
        position = end
        found.add(index)
    return sorted(found)


def _line_ends(text: str, word: str) -> Iterator[int]:
    """Where each line that holds the word ends. The last line is not looked for."""
    end = 0
    while (at := text.find(word, end)) >= 0 and (end := text.find("\n", at + len(word))) >= 0:
        yield end
