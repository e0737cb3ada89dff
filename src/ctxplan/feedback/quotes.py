"""What counts as a quotation, for the missing-evidence rate.

This shares no code with the optimizer's own idea of a name, which would then be marking its own work.
"""

import re

from ctxplan.bind.facts import arguments
from ctxplan.core.blocks import Block, Role
from ctxplan.dialects.reading import to_text
from ctxplan.reducers import readable

SHORTEST_LINE = 30
_WORD = re.compile(r"[A-Za-z_]\w{7,}", re.ASCII)
_DISTINCTIVE = re.compile(r"[A-Za-z\d]_[A-Za-z\d]|[a-z][A-Z]|\d")
_GUTTER = re.compile(r"^[ \t]*(?:\d+[\t→:|]|[+-](?![+-]))?[ \t]*", re.MULTILINE)  # line numbers and diff signs


def pieces(block: Block) -> set[str]:
    """A block's long lines and distinctive names."""
    if block.role is Role.THINKING:
        return set()
    text = "\n".join(value for _, value in arguments(block)) if block.role is Role.CALL else readable(block.text)
    lines = {line for line in map(str.rstrip, _GUTTER.sub("", text).split("\n")) if len(line) >= SHORTEST_LINE}
    return lines | set(filter(_DISTINCTIVE.search, set(_WORD.findall(text))))


def holds(text: str, piece: str) -> bool:
    """As it is, or inside a JSON string."""
    return piece in text or to_text(piece)[1:-1] in text
