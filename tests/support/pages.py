"""The Python examples in a Markdown page."""

import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
_BLOCK = re.compile(r"^( *)```py(?:thon)?\b[^\n]*\n(.*?)^\1```$(?:\n\n\1```text\n(.*?)^\1```$)?", re.M | re.S)


class Example(NamedTuple):
    line: int
    code: str
    output: str


def examples_in(page):
    text = page.read_text(encoding="utf-8")
    return [
        Example(text.count("\n", 0, block.start(2)), textwrap.dedent(block[2]), textwrap.dedent(block[3] or ""))
        for block in _BLOCK.finditer(text)
    ]
