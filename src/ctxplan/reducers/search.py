"""Search hits: some from every file, definitions first, and a count of the rest by file."""

import re
from collections import defaultdict
from itertools import pairwise

from ctxplan.reducers.paths import summarise
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, in_turns
from ctxplan.reducers.signs import starting

_FILE = r"(?=[^\s:./]{0,99}+[./](?!\d))[^\s:\"'(\[]{2,250}"
_HIT = re.compile(rf"({_FILE}):(?!//|$)|\d+:(?!\d\d:\d\d)")
_HIT_OR_CONTEXT = starting(rf"{_FILE}(?::(?!//|$)|-\d+-)|\d+(?::(?!\d\d:\d\d)|-(?!\d))|--$")
_LINE_NUMBER = starting(r"(?:([^\s:]{1,250}+):|([^\s:]{1,250}?)-)??(\d{1,7})[:-](?!\d)")
_DEFINITION = re.compile(r"[:\s](?:def|class|func|fn|function|type|struct|interface|enum|trait) [\w(]")
_HIT_TOKENS = 100  # a hit in a minified file can be a megabyte


def recognise(sample: Sample) -> bool:
    return sample.share(_HIT_OR_CONTEXT) > 0.6


def is_excerpt(sample: Sample) -> bool:
    """Whether a search printed long unbroken runs of a file, as `grep -A 40` does. That is a way to read source."""
    places = [((hit or near).rpartition("/")[2], int(n)) for hit, near, n in _LINE_NUMBER.findall(sample.text)]
    unbroken = sum(after == (file, number + 1) for (file, number), after in pairwise(places))
    return len(places) > 0.7 * sample.lines and unbroken > 0.8 * len(places)


def shrink(sheet: Sheet) -> str:
    sheet.width = min(sheet.width, max(_HIT_TOKENS, sheet.budget // len(sheet.lines)))
    file_of, headings = _hits(sheet.lines)
    files = defaultdict(list)
    for index, path in file_of.items():
        files[path].append(index)
    others = [n for n in sheet.all if n not in file_of and not _HIT_OR_CONTEXT.match("\n" + sheet.lines[n][:400])]
    sheet.keep([*others[:3], *others[-5:]], 0.15)  # the search's own errors, and other commands' output

    def keep_hits(indexes: list[int], share: float) -> None:
        """A hit without its heading would seem to belong to the file above."""
        for index in indexes:
            if sheet.left > 1 - share:
                sheet.keep([headings.get(index, index), index], 1)

    keep_hits([n for n in file_of if _DEFINITION.search(sheet.lines[n], 0, 300)][:200], 0.35)
    keep_hits(list(in_turns(files.values(), step=2))[:2000], 0.6 if len(files) > 8 else 0.9)
    shown = {file_of[index] for index in sheet.kept if index in file_of}
    per_file = sheet.left * sheet.budget / max(1, len(files) - len(shown))

    def describe(start: int, stop: int) -> str:
        paths = [file_of[n] for n in range(start, stop) if n in file_of]
        unseen = len(set(paths) - shown)
        if not unseen or not (names := summarise(paths, max(8, int(per_file * unseen)))):
            return ""
        return f"{len(paths)} {'hit' if len(paths) == 1 else 'hits'} in {names}"

    return sheet.render(describe)


def _hits(lines: list[str]) -> tuple[dict[int, str], dict[int, int]]:
    """Each hit's file, and for a hit that does not name its file, the heading that does."""
    file_of, headings, heading = {}, {}, None
    for index, line in enumerate(lines):
        if hit := _HIT.match(line):
            file_of[index] = hit[1] or ("" if heading is None else lines[heading].rstrip(":"))
            if not hit[1] and heading is not None:
                headings[index] = heading
        elif re.fullmatch(_FILE + ":?", line):
            heading = index
    return file_of, headings
