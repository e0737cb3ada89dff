"""Diffs: every file's name, then hunks from each file in turn. Lock files and generated files come last."""

import re
from itertools import pairwise

from ctxplan.reducers.paths import summarise
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, in_turns
from ctxplan.reducers.signs import ERROR, TEST_SUMMARY, starting

_HEADER = starting(r"diff --git |--- \S.*\n\+\+\+ \S")
_HUNK = starting(r"@@+ -\d")
_DIFF_LINE = starting(r"[-+ ]|@@|diff |index |(?:new|deleted) file ")
_GENERATED = re.compile(r"(?:\.lock|-lock\.\w+|\.sum|\.min\.\w+|\.snap|\.map|\.svg|\.pb\.go)(?:\s|$)")
_PIECE = 30  # lines that one file gets before the next has its turn


def recognise(sample: Sample) -> bool:
    if sample.numbered or not (sample.count(_HEADER) or sample.count(_HUNK)):
        return False
    return sample.share(_DIFF_LINE) > 0.6 and not sample.count(TEST_SUMMARY)


def shrink(sheet: Sheet) -> str:
    lines = sheet.lines
    headers = sheet.find(_HEADER)
    starts = [n for n in headers if lines[n].startswith("diff ")] or headers or [0]
    inside = set(sheet.find(_DIFF_LINE))
    sheet.keep([0, sheet.all[-1], *reversed(sheet.find(TEST_SUMMARY))], 0.3)
    sheet.keep((n for n in sheet.find(ERROR) if n not in inside), 0.3)
    sheet.keep(range(starts[0]), 0.2)  # the commit message, or a status
    sheet.keep(starts, min(0.4, sheet.left))
    hunks = set(sheet.find(_HUNK))
    files = [range(a, b) for a, b in pairwise([*starts, len(lines)]) if a in sheet.kept]
    names = {n: lines[n].split("\t")[0].split()[-1].removeprefix("b/") for n in starts if n not in sheet.kept and n}
    reserve = 0.2 if names else 0
    written = [file for file in files if not _GENERATED.search(lines[file[0]], 0, 400)] or files
    sheet.keep(in_turns((_changes(file, hunks) for file in written), _PIECE), sheet.left - reserve)

    def describe(start: int, stop: int) -> str:
        hidden = [names[n] for n in range(start, stop) if n in names]
        if hidden:
            return "changes to " + summarise(hidden, int(reserve * sheet.budget * len(hidden) / len(names)))
        signs = [line[:1] for line in lines[start:stop] if not line.startswith(("+++ ", "--- "))]
        return f"+{signs.count('+')} -{signs.count('-')}" if "+" in signs or "-" in signs else ""

    return sheet.render(describe)


def _changes(file: range, hunks: set[int]) -> range:
    """A file's lines from its first hunk on."""
    return range(next((n for n in file if n in hunks), file.start), file.stop)
