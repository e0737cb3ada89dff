"""Name many paths in few tokens, for the marker of a gap."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable

from ctxplan.core.tokens import estimate

_VENDORED = ("node_modules/", ".git/", "__pycache__/", ".venv/", "site-packages/", "vendor/", "target/", "locale/")
_DEEPEST = 24


def summarise(paths: Iterable[str], tokens: int) -> str:
    """As in `src/: a.py (3), util/ (12); src/util/: …`, where a number counts how often a name occurs in `paths`.

    Shallow folders are opened first, for as long as the tokens last.
    """
    folders = _folders(Counter(paths))
    groups, waiting = [], [(0, "")]
    while waiting and tokens > 0 and folders:
        depth, folder = heapq.heappop(waiting)
        while len(folders[folder]) == 1 and (only := folder + next(iter(folders[folder]))) in folders:
            folder = only
        inner = [folder + name for name in folders[folder] if folder + name in folders]
        names = _names(folders[folder], tokens // 2 if waiting or inner else tokens)
        groups.append(f"{folder}: {names}" if folder else names)
        tokens -= estimate(groups[-1]) + 1
        for path in inner:
            heapq.heappush(waiting, (depth + (100 if path.endswith(_VENDORED) else 1), path))
    return "; ".join(groups)


def _folders(paths: Counter[str]) -> dict[str, Counter[str]]:
    folders: dict[str, Counter[str]] = defaultdict(Counter)
    for path, count in paths.items():
        *parents, name = path[:300].rstrip("/").split("/", _DEEPEST)
        folder = ""
        for parent in parents:
            folders[folder][parent + "/"] += count
            folder += parent + "/"
        folders[folder][name or "."] += count
    return dict(folders)


def _names(entries: Counter[str], tokens: int) -> str:
    names: list[str] = []
    unique = [name for name in entries if name + "/" not in entries]
    for name in sorted(unique, key=lambda name: not name.endswith("/")):
        if tokens <= 0 and names:
            return f"{', '.join(names)} and {len(unique) - len(names)} more"
        names.append(f"{name} ({entries[name]})" if entries[name] > 1 else name)
        tokens -= estimate(names[-1]) + 1
    return ", ".join(names)
