"""Prose and documentation: the opening, the headings, passages on what the call asked for, and the end."""

import re
from collections import Counter

from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, around
from ctxplan.reducers.signs import ERROR, starting

_HEADING = starting(r"#{1,4} \S|\*\*.*\*\*:?$")
_MARKDOWN = starting(r"#{1,4} \S| *[-*] [\w*\[`]|\d+\. |```")
_TERM = re.compile(r"\w{4,}")
_COMMON = (" the ", " and ", " of ", " to ", " is ", " for ", "**", "。")
_SEARCHED = 5000  # lines


def recognise(sample: Sample) -> bool:
    return sum(map(sample.text.count, _COMMON)) > len(sample.text) / 70 or sample.share(_MARKDOWN) > 0.3


def shrink(sheet: Sheet) -> str:
    sheet.width = max(sheet.width, sheet.budget // 4)
    sheet.keep([0, sheet.all[-1]], 2)
    sheet.keep(sheet.distinct(sheet.find(ERROR)), 0.15)
    sheet.keep(sheet.unrepeated(sheet.all[:500]), min(0.25, sheet.left))
    sheet.keep(sorted(sheet.find(_HEADING), key=lambda n: sheet.lines[n].find(" ")), min(0.2, sheet.left))
    sheet.keep(around(_relevant(sheet), 0, 1), min(0.3, sheet.left))
    sheet.keep(reversed(sheet.unrepeated(sheet.all[-8:])), min(0.1, sheet.left))
    sheet.keep(sheet.distinct(sheet.all[:_SEARCHED]), sheet.left)
    return sheet.render()


def _relevant(sheet: Sheet) -> list[int]:
    """Lines that share words with the call's arguments, best first. A rare word counts for more."""
    asked = set(_TERM.findall(sheet.origin.arguments[:1000].lower()))
    lines = sheet.unrepeated(sheet.all[:_SEARCHED])
    shared = {n: sorted(asked.intersection(_TERM.findall(sheet.lines[n][:1000].lower()))) for n in lines}
    frequency = Counter(term for terms in shared.values() for term in terms)
    scores = {n: sum(frequency[term] ** -0.5 for term in terms) for n, terms in shared.items() if terms}
    return sorted(scores, key=lambda n: -scores[n])
