"""Build and install logs: the errors, the result and each distinct warning, without the routine steps."""

from ctxplan.reducers import log
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet, around, from_both_ends
from ctxplan.reducers.signs import TROUBLE, starting

_ROUTINE = starting(
    r" *(?:Collecting|Downloading|Downloaded|Using cached|Requirement already|Compiling|Checking|Building|Preparing"
    r"|Unpacking|Setting up|Selecting previously|Processing triggers|Installing|Uninstalling|Fetching|Created wheel"
    r"|Stored in directory|Found existing|Attempting uninstall|Getting requirements) ",
    r"(?:Get|Hit|Ign):\d|go: downloading |npm (?:http|warn|WARN) |> Task :|#\d+ (?:\[|DONE|CACHED|sha256)| *━",
    r"\[ *\d+(?:%|/\d+)\] |make(?:\[\d+\])?: |(?:gcc|g\+\+|cc|clang) |(?:copying|creating|checking) ",
)
_DIAGNOSTIC = starting(r"(?:error|warning)(?:\[\w+\])?: | +--> \S+:\d|\S+:\d+: (?:error|warning|note): |.*: error TS\d")
_RESULT = starting(
    r" *(?:Successfully (?:installed|built)|Finished |BUILD |(?:added|Installed) \d+ packages?|\d+ upgraded|Found \d+ )"
)


def recognise(sample: Sample) -> bool:
    return sample.share(_ROUTINE) + 2 * sample.share(_DIAGNOSTIC) > 0.25 and not sample.numbered


def shrink(sheet: Sheet) -> str:
    log.keep_errors(sheet)
    sheet.keep(reversed(sheet.find(_RESULT)), 0.3)
    sheet.keep([*sheet.all[-4:], *sheet.all[:2]], 0.2)
    routine = set(sheet.find(_ROUTINE))
    sheet.keep(around(from_both_ends(sheet.distinct(sheet.find(TROUBLE))), 0, 1), min(0.3, sheet.left))
    sheet.keep(sheet.distinct(n for n in reversed(sheet.all) if n not in routine), min(0.4, sheet.left))
    return sheet.render()
