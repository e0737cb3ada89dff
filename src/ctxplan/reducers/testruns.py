"""Test runs (pytest, unittest, Jest, Go, Cargo): the verdict, what failed, why, and where."""

from itertools import pairwise

from ctxplan.reducers import log
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, around, from_both_ends, in_turns
from ctxplan.reducers.signs import ERROR, TEST_SUMMARY, starting

_RUNNER = starting(r"=+ test session starts|=== RUN |running \d+ tests?$|(?:PASS|FAIL) +\S+\.(?:test|spec)\.")
_BARE = starting(r"(?:OK|PASS|FAIL)$")
_PASSING = starting(
    r"\S+::.* (?:PASSED|SKIPPED|XFAIL)|(?:PASSED|SKIPPED|XFAIL) |\S+\.py [.sx]+ *(?:\[.*\])?$|[.sx]{5,} *(?:\[.*\])?$",
    r".* \.\.\. (?:ok$|ignored|skipped)|=== (?:RUN|PAUSE|CONT) | *--- (?:PASS|SKIP): | *[✓√✔] | ?PASS +\S",
)
_FAILED = starting(
    r"(?:FAILED|ERROR) \S|(?:FAIL|ERROR): | *--- FAIL: | ?FAIL +\S| *[✕×✗] ",
    r"\S+::.* (?:FAILED|ERROR)\b|.* \.\.\. (?:FAILED|FAIL|ERROR)$",
)
_BANNER = starting(r"=+ \w")
_REPORT = starting(r"_+ .* _+$|(?:FAIL|ERROR): | *● |---- .* ----$| *--- FAIL: ")
_REASON = starting(
    r"E   |>   | *> \d+ \||\S+:\d+: \w+$|thread .* panicked|assertion| +(?:left|right):| +\S+_test\.go:\d+: ",
    r" *(?:Expected|Received|expected|actual)\b|[\w.]*(?:Error|Exception)\b|panic:",
)


def recognise(sample: Sample) -> bool:
    return sample.count(TEST_SUMMARY) > sample.count(_BARE) or sample.count(_RUNNER) > 0 or sample.share(_PASSING) > 0.3


def shrink(sheet: Sheet) -> str:
    passing = set(sheet.find(_PASSING))
    sheet.keep(reversed(sheet.find(TEST_SUMMARY)[-2:]), 1)
    sheet.keep(_failed(sheet), 0.5)
    reports = _reports(sheet)
    reasons = set(sheet.find(_REASON))
    fresh = set(sheet.distinct(sorted(reasons)))
    sheet.keep(in_turns((_gist(report, reasons, fresh) for report in reports), step=5), 0.6)
    sheet.keep(from_both_ends(sheet.distinct(n for n in sheet.find(ERROR) if n not in passing)), 0.2)
    sheet.keep(reversed(sheet.find(TEST_SUMMARY)), 0.15)
    sheet.keep([0, *sheet.all[-3:]], 0.1)
    log.keep_frames(sheet)
    sheet.keep(around(sorted(fresh), 3, 3), min(0.3, sheet.left))
    warnings = _warnings(sheet)
    rest = sheet.distinct(n for n in sheet.all if n not in passing and n not in warnings)
    sheet.keep(rest[:6], min(0.1, sheet.left))
    sheet.keep(reversed(rest), sheet.left if reports or fresh else min(0.3, sheet.left))
    return sheet.render()


def _failed(sheet: Sheet) -> list[int]:
    """One line for each failed test. Pytest's closing list is preferred, because it gives the reason too."""
    found = sheet.find(_FAILED)
    return [n for n in found if sheet.lines[n].startswith(("FAILED ", "ERROR "))] or found


def _warnings(sheet: Sheet) -> range:
    """Pytest's summary of warnings, which is long and seldom the point."""
    banners = sheet.find(_BANNER)
    return next((range(a, b) for a, b in pairwise(banners) if " warnings summary " in sheet.lines[a]), range(0))


def _reports(sheet: Sheet) -> list[range]:
    """Each failure's report, from its title to the next."""
    titles = [n for n in sheet.find(_REPORT) if sheet.lines[n].strip("_ ")]
    return [range(start, stop) for start, stop in pairwise([*titles, len(sheet.lines)])]


def _gist(report: range, reasons: set[int], fresh: set[int]) -> list[int]:
    """A report's title and reasons, or nothing if an earlier report gave the same reasons."""
    own = [n for n in report if n in reasons]
    return [report[0], *own[:12], *own[12:][-3:]] if fresh.intersection(own) else []
