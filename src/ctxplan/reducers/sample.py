"""A bounded look at an output, from which its kind is decided."""

import re

from msgspec import Struct

from ctxplan.reducers.terminal import plain

_WINDOW = 1000
_NUMBER = re.compile(r"\n *\d+(?:\t|→|: |\| ?)")


class Sample(Struct, frozen=True):
    text: str  # the start, middle and end, with a line feed before every line and no line numbers
    lines: int  # how many of them are not blank
    numbered: bool

    def count(self, pattern: re.Pattern[str]) -> int:
        return len(pattern.findall(self.text))

    def share(self, pattern: re.Pattern[str]) -> float:
        return self.count(pattern) / self.lines


def sample(text: str) -> Sample:
    if len(text) > 3 * _WINDOW:
        half = (len(text) - _WINDOW) // 2
        head, middle, tail = text[:_WINDOW], text[half : half + _WINDOW], text[-_WINDOW:]
        middle = middle.partition("\n")[2].rpartition("\n")[0]
        text = "\n".join([head.rpartition("\n")[0] or head, middle, tail.partition("\n")[2] or tail])
    lines = [line[:300] for line in plain(text).split("\n") if line.strip()]
    text = "\n" + "\n".join(lines)
    bare, numbers = _NUMBER.subn("\n", text)
    if numbers > 0.7 * len(lines):
        return Sample(bare, max(1, sum(bool(line.strip()) for line in bare.split("\n"))), numbered=True)
    return Sample(text, max(1, len(lines)), numbered=False)
