"""Name many paths in few tokens, for the marker of a gap."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable

from ctxplan.core.tokens import estimate

_VENDORED = ("node_modules/", ".git/", "__pycache__/", ".venv/", "site-packages/", "vendor/", "target/", "locale/")
_DEEPEST = 24


def summarise(paths: Iterable[str], tokens: int) -> str:
    """As in `src/{util/{a.py (3), b.py}, docs/ (12)}`, where a number counts how often a name occurs in `paths`.

    Shallow folders are opened first, for as long as the tokens last.
    """
    folders = _folders(Counter(filter(None, paths)))
    opened, waiting = {}, [(0, "")]
    while waiting and tokens > 0 and folders:
        depth, folder = heapq.heappop(waiting)
        branching = waiting or any(folder + name in folders for name in folders[folder])
        opened[folder] = names = _fitting(folders[folder], tokens // 2 if branching else tokens)
        tokens -= sum(map(_cost, names))
        for path in (folder + name for name in names if folder + name in folders):
            step = 100 if path.endswith(_VENDORED) else int(len(folders[path]) > 1)
            heapq.heappush(waiting, (depth + step, path))
    return ", ".join(_entries("", folders, opened)) if opened else ""


def _folders(paths: Counter[str]) -> dict[str, Counter[str]]:
    folders: dict[str, Counter[str]] = defaultdict(Counter)
    for path, count in paths.items():
        *parents, name = path.rstrip("/").split("/", _DEEPEST)
        folder = ""
        for parent in parents:
            folders[folder][parent + "/"] += count
            folder += parent + "/"
        folders[folder][name + "/" if path.endswith("/") else name] += count
    # `ls -R` names a folder both in its parent and as a heading.
    return {
        folder: Counter({name: count for name, count in entries.items() if name + "/" not in entries})
        for folder, entries in folders.items()
    }


def _fitting(entries: Counter[str], tokens: int) -> list[str]:
    names = []
    for name in sorted(entries, key=lambda name: not name.endswith("/")):
        names.append(name)
        if (tokens := tokens - _cost(name)) <= 0:
            break
    return names


def _cost(name: str) -> int:
    return estimate(name) + 2


def _entries(folder: str, folders: dict[str, Counter[str]], opened: dict[str, list[str]]) -> list[str]:
    entries = []
    for name in opened[folder]:
        if name and folder + name in opened:
            inner = _entries(folder + name, folders, opened)
            entries.append(name + (inner[0] if len(inner) == 1 else f"{{{', '.join(inner)}}}"))
        else:
            entries.append(f"{name} ({count})" if (count := folders[folder][name]) > 1 else name)
    more = len(folders[folder]) - len(entries)
    return [*entries, f"{more} more"] if more else entries
