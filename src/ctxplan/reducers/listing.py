"""File listings (find, ls -R, ls -l, tree): the first entries, and the rest by name or folder in the gap's marker."""

import re

from ctxplan.reducers.paths import summarise
from ctxplan.reducers.sample import Sample
from ctxplan.reducers.sheet import Sheet
from ctxplan.reducers.signs import ERROR, SEAM, starting

_LONG_FORM = r"[-dlcbps][-rwxsStT]{9}[@+.]? +(?:\S+ +){7}"
_BRANCH = r"[│| \xa0]*+[├└|`][─-]{2} "
_NAMES = r" ?[\w.@+~/\\-]++(?:(?:\t|  )[ \t]*+(?!\d+[smhd/]?\d*(?:\s|$))[\w.@+~/-]++)*+"  # a number makes it a table
_ENTRY = starting(_LONG_FORM, _BRANCH, rf"(?![\d. \t-]+$){_NAMES}:?$")
_FILE_NAME = re.compile(r"/|\.[a-z]|\n[-d]r|[─-]{2} ")
_LONG_ENTRY, _TREE_ENTRY, _NAME_ROW = re.compile(_LONG_FORM), re.compile(_BRANCH), re.compile(_NAMES)


def recognise(sample: Sample) -> bool:
    return sample.share(_ENTRY) > 0.7 and sample.count(_FILE_NAME) > 0.2 * sample.lines


def shrink(sheet: Sheet) -> str:
    sheet.keep(sheet.distinct(sheet.find(ERROR)), 0.2)
    sheet.keep([0, sheet.all[-1]], 1)
    depths = {n: branch.end() for n, line in enumerate(sheet.lines) if (branch := _TREE_ENTRY.match(line))}
    if len(depths) > len(sheet.lines) / 2:
        sheet.keep(sorted(depths, key=depths.__getitem__), sheet.left)
        return sheet.render()
    paths, folders = _paths(sheet.lines, set(sheet.find(SEAM)))
    remarks = [n for n in sheet.all if not paths[n] and n not in folders and sheet.lines[n].strip()]
    sheet.keep(sheet.distinct(remarks), 0.15)
    sheet.keep(sheet.all, 0.2)
    per_line = 0.9 * sheet.left * sheet.budget / max(1, len(sheet.lines) - len(sheet.kept))
    return sheet.render(
        lambda start, stop: summarise((p for row in paths[start:stop] for p in row), int(per_line * (stop - start)))
    )


def _paths(lines: list[str], seams: set[int]) -> tuple[list[list[str]], set[int]]:
    """The paths on each line, and the lines with which `ls` opens a folder."""
    paths: list[list[str]] = []
    folder: str | None = ""
    headings = set()
    for index, line in enumerate(line[:400] for line in lines):
        names = []
        if index in seams or index - 1 in seams:
            folder = None  # the agent cut the output here, in mid-line and in some other folder
        elif line.endswith(":") and " " not in line:
            folder = line[:-1].rstrip("/") + "/"
            headings.add(index)
        elif entry := _LONG_ENTRY.match(line):
            names = [line[entry.end() :].partition(" -> ")[0]]
        elif _NAME_ROW.fullmatch(line):
            names = line.split()
        elif line.startswith(("/", "./")) and ": " not in line:
            names = [line]
        paths.append([_join(folder, name) for name in names])
    return paths, headings


def _join(folder: str | None, name: str) -> str:
    return name if "/" in name.rstrip("/") else ("…/" if folder is None else folder) + name
