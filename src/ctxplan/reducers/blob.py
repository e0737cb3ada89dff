"""Output that is mostly base64 or hex: how it begins, and any text around it."""

from ctxplan.reducers import log
from ctxplan.reducers.encoded import is_encoded_row, without_blobs
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet


def recognise(sample: Sample) -> bool:
    lines = (line for line in sample.text.split("\n") if line.count(" ") < 3)
    return (
        sum(len(line) for line in lines if is_encoded_row(line) or without_blobs(line) != line) > len(sample.text) / 2
    )


def shrink(sheet: Sheet) -> str:
    log.keep_errors(sheet)
    sheet.keep([0, sheet.all[-1]], 1)
    sheet.keep((n for n in sheet.all if not is_encoded_row(sheet.lines[n])), min(0.5, sheet.left))
    return sheet.render(lambda start, stop: "encoded data" if all(map(is_encoded_row, sheet.lines[start:stop])) else "")
