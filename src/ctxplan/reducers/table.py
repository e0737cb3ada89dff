"""Tables (CSV, TSV, Markdown, SQL clients): the header, the first and last rows, and rows that report an error."""

from collections import Counter

from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, from_both_ends
from ctxplan.reducers.signs import ERROR, TROUBLE


def recognise(sample: Sample) -> bool:
    rows = sample.text.replace(", ", " ").split("\n")[1:]  # a comma and a space is prose
    for delimiter in "|│\t,":
        if len(rows) >= 5 and sample.text.count(delimiter) >= 0.7 * len(rows):
            columns, agreeing = Counter(row.strip().count(delimiter) for row in rows).most_common(1)[0]
            if columns and agreeing >= 0.7 * len(rows):
                return True
    return False


def shrink(sheet: Sheet) -> str:
    sheet.keep([0, sheet.all[-1]], 2)
    sheet.keep(sheet.all[:5], 0.4)
    sheet.keep(from_both_ends(sheet.distinct(sheet.find(ERROR))), 0.4)
    sheet.keep(reversed(sheet.all[-4:]), 0.15)
    sheet.keep(sheet.distinct(sheet.find(TROUBLE)), min(0.15, sheet.left))
    sheet.keep(sheet.all[:20], min(0.3, sheet.left))
    sheet.keep(sheet.distinct(sheet.all), sheet.left)
    return sheet.render()
