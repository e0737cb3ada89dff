"""The names in a text: what an agent could not guess, and so would have to look up again."""

import re
from collections import Counter

_TOKEN = re.compile(r"\w[\w.\-]{3,78}\w", re.ASCII)
_SPECIFIC = re.compile(r"[_\d]|[a-z][A-Z]|\w\.\w")
_PATH = re.compile(r"(?<![\w./~@-])[\w./~@-]{1,240}\.[A-Za-z]\w{0,5}\b", re.ASCII)
_MOST_TEXT = 120_000


def names(text: str) -> dict[str, int]:
    """Identifiers, file names, ids and versions, in order of appearance, each with its count."""
    if len(text) > _MOST_TEXT:
        text = f"{text[: _MOST_TEXT // 2]}\n{text[-_MOST_TEXT // 2 :]}"
    return {token: count for token, count in Counter(_TOKEN.findall(text)).items() if _SPECIFIC.search(token)}


def files(text: str) -> frozenset[str]:
    """The base names of the files that a call's opening mentions."""
    return frozenset(path.rpartition("/")[2] for path in _PATH.findall(text[:400]))
