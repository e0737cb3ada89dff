"""Logs, and any output made of short lines: the errors, both ends, and one line of each sort."""

import re
from collections import defaultdict

from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, around, from_both_ends, in_turns
from ctxplan.reducers.signs import ERROR, TEST_SUMMARY, TROUBLE, starting

_FRAME = starting(r' +File "', r"Traceback \(")
_PLACE = starting(r" +--> \S")  # rustc says where on the next line
_LIBRARY = re.compile(r"site-packages|dist-packages|/lib/python|<frozen ")
_WORD = re.compile(r"[A-Za-z]{2,}")


def recognise(sample: Sample) -> bool:
    return True


def shrink(sheet: Sheet) -> str:
    keep_errors(sheet)
    sheet.keep_ends(head=0.15, tail=0.2)
    sheet.keep(from_both_ends(sheet.distinct(sheet.find(TROUBLE))), min(0.2, sheet.left))
    keep_variety(sheet)
    return sheet.render()


def keep_errors(sheet: Sheet) -> None:
    """Verdicts, each distinct error, where it arose, and what was printed around it."""
    sheet.keep(reversed(sheet.find(TEST_SUMMARY)), 0.15)
    found = sheet.find(ERROR)
    errors = list(from_both_ends(sheet.distinct(found)))
    places = set(sheet.find(_PLACE))
    sheet.keep((line for n in errors for line in (n, n + 1) if line == n or line in places), 0.6)
    sheet.keep(around((n for n in found if n + 1 in places), 0, 1), 0.3)
    keep_frames(sheet)
    sheet.keep(around(errors, 2, 4), 0.3)
    sheet.keep(from_both_ends(found), 0.1)


def keep_frames(sheet: Sheet) -> None:
    """The frames of Python tracebacks that lie in the user's own code, innermost first."""
    frames = sheet.distinct(n for n in reversed(sheet.find(_FRAME)) if not _LIBRARY.search(sheet.lines[n]))
    sheet.keep(around(frames, 0, 1), 0.25)


def keep_variety(sheet: Sheet) -> None:
    """Spend what is left on lines unlike each other. Lines that differ only in numbers come last."""
    sorts = defaultdict(list)
    for index in sheet.distinct(sheet.all):
        word = _WORD.search(sheet.lines[index], 0, 80)
        sorts[word and word[0]].append(index)
    sheet.keep(in_turns(sorts.values(), step=3), sheet.left)
    sheet.keep(sheet.unrepeated(sheet.all[:500]), sheet.left - 0.5)
