"""Tables (CSV, Markdown, SQL, kubectl): the header, the first and last rows, and rows with an error or a rare value."""

import re
from collections import Counter, defaultdict

from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, from_both_ends, in_turns
from ctxplan.reducers.signs import ERROR, TROUBLE, starting

_CAPITALS = starting(r"[A-Z][A-Z()_-]++(?: ++[A-Z][A-Z()_-]++){2,} *$")  # as kubectl, docker and ps head a table
_CELLS = re.compile(r" *[|│\t,] *| {2,}")
_SURVEYED = 20_000  # rows


def recognise(sample: Sample) -> bool:
    rows = sample.text.replace(", ", " ").split("\n")[1:]  # a comma and a space is prose
    for delimiter in "|│\t,":
        if len(rows) >= 5 and sample.text.count(delimiter) >= 0.7 * len(rows):
            columns, agreeing = Counter(row.strip().rstrip(",").count(delimiter) for row in rows).most_common(1)[0]
            if columns and agreeing >= 0.7 * len(rows):
                return True
    return bool(_CAPITALS.match(sample.text))


def shrink(sheet: Sheet) -> str:
    sheet.keep([0, sheet.all[-1]], 2)
    sheet.keep(sheet.all[:5], 0.4)
    sheet.keep(from_both_ends(sheet.distinct(sheet.find(ERROR))), 0.4)
    sheet.keep(sheet.find(_CAPITALS), 0.2)
    sheet.keep(_unusual(sheet.lines[:_SURVEYED]), 0.3)
    sheet.keep(reversed(sheet.all[-4:]), 0.15)
    sheet.keep(sheet.distinct(sheet.find(TROUBLE)), min(0.15, sheet.left))
    sheet.keep(sheet.all[:20], min(0.3, sheet.left))
    sheet.keep(sheet.distinct(sheet.all), sheet.left)
    return sheet.render()


def _unusual(lines: list[str]) -> list[int]:
    """Rows with a rare word in a column that holds few, such as the one Pending among the Running. Rarest first."""
    columns: dict[tuple[int, int], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, line in enumerate(lines):
        cells = _CELLS.split(line[:400])
        for column, cell in enumerate(cells):
            if cell[:1].isalpha():
                columns[len(cells), column][cell].append(index)
    rare = []
    for values in columns.values():
        total = sum(map(len, values.values()))
        if len(values) <= min(8, total / 3):
            rare += [rows for rows in values.values() if len(rows) <= total / 8]
    return list(in_turns(sorted(rare, key=len)))
