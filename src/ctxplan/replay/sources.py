"""Finds the files to replay."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ctxplan.replay.transcript import TranscriptError

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".traj")
# By client: the variable that moves its folder, where that is otherwise, and its transcripts within it.
CLIENTS = {
    "claude-code": ("CLAUDE_CONFIG_DIR", ".claude", ["projects/**/*.jsonl"]),
    "codex": ("CODEX_HOME", ".codex", ["sessions/**/*.jsonl", "archived_sessions/**/*.jsonl"]),
    "opencode": ("XDG_DATA_HOME", ".local/share", ["opencode/opencode*.db"]),
    "gemini-cli": ("GEMINI_CLI_HOME", "", [".gemini/tmp/*/chats/**/*.json*"]),
}


def client_files(client: str, environ: Mapping[str, str] = os.environ) -> list[Path]:
    variable, default, patterns = CLIENTS[client]
    folder = Path(environ.get(variable) or Path.home() / default)
    if found := sorted(path for pattern in patterns for path in folder.glob(pattern)):
        return found
    raise TranscriptError(f"{client} has no transcripts at {folder / patterns[0]}")


def files(paths: Iterable[Path]) -> dict[Path, bool]:
    """Each file once, and whether it was asked for by name."""
    found: dict[str, tuple[Path, bool]] = {}
    for path, named in _walk(paths):
        if named or os.path.realpath(path) not in found:
            found[os.path.realpath(path)] = path, named
    return dict(found.values())


def _walk(paths: Iterable[Path]) -> Iterator[tuple[Path, bool]]:
    for path in paths:
        if not path.is_dir():
            yield path, True
            continue
        inside = (each for each in sorted(path.rglob("*")) if not each.is_dir())
        yield from ((each, False) for each in inside if each.name.lower().removesuffix(".gz").endswith(_SUFFIXES))
