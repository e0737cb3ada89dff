"""Base64 and hex, which cost many tokens and tell a model nothing."""

import re

_RUN = re.compile(r"(?<![A-Za-z0-9+/_-])[A-Za-z0-9+/_-]{200,}={0,2}")
_ROW = re.compile(r"[A-Za-z0-9+/]{60,}={0,2}")
_MIXED = re.compile(r"[a-z][A-Z0-9]|[A-Z][0-9]")


def is_encoded_row(line: str) -> bool:
    """Whether this is a row of wrapped base64. A lone hash is an identifier, and is not one."""
    return bool(_ROW.fullmatch(line)) and line != line.lower() and _is_noise(line)


def without_blobs(line: str) -> str:
    return _RUN.sub(_mark, line) if len(line) >= 200 else line


def _mark(run: re.Match[str]) -> str:
    blob = run[0]
    return f"{blob[:24]}[… {len(blob) - 24} encoded characters omitted]" if _is_noise(blob) else blob


def _is_noise(run: str) -> bool:
    """Long paths and rules use the same alphabet, but seldom change between cases and digits."""
    start = run[:400]
    return len(_MIXED.findall(start)) > len(start) / 8 or "AAAAAAAA" in start
