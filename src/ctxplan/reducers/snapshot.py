"""A browser's accessibility tree: the page, its controls with their refs, its headings and then its text."""

from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet
from ctxplan.reducers.signs import starting

_NODE = starting(r" *- \w.*\[ref=\w+\]")
_PAGE = starting(r"- Page | *- (?:alert|dialog)\b|#|```|Error")
_CONTROL = starting(r" *- (?:textbox|searchbox|combobox|checkbox|radio|button|tab|heading)\b")
_CONTENT = starting(r' *- (?:\w+ "|\w[^:\n]*: \S)')


def recognise(sample: Sample) -> bool:
    return sample.share(_NODE) > 0.25


def shrink(sheet: Sheet) -> str:
    sheet.keep([*sheet.all[:3], sheet.all[-1], *sheet.find(_PAGE)], 0.3)
    sheet.keep(sheet.find(_CONTROL), 0.6)
    sheet.keep(sheet.find(_CONTENT), sheet.left)
    return sheet.render()
