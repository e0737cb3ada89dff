"""Prints reports. Colour is laid over the finished text, so nothing in it is ever read as markup."""

from collections.abc import Mapping

from rich.console import Console
from rich.text import Text

TREE = {
    r"(?m)^[│├└─ ]+|ctx_[0-9a-z]{12}": "dim",
    r"(?m)^Call \d+": "bold",
    r"(?m)(?<=^[├└]─ )\w+": "bold cyan",
    r"(?m)(?<=^│  [├└]─ )(?!skipped|request)\w+": "green",
    r"(?m)(?<=^│  └─ )skipped(\n│   .*)*": "dim",
    r"\b(Fault|Warning|Miss|Error):|truncated=yes": "bold yellow",
    r"-?\$[\d,]+\.\d+": "bold",
}
DIFF = {r"\A.*": "bold", r"(?m)^-.*": "red", r"(?m)^\+.*": "green", r"(?m)^@@.*": "cyan", r"(?m)^\*.*": "dim"}
TABLE = {r"\A.*": "bold", r"\b(failed|fault|unfinished|truncated|miss)\b": "yellow", r"\bepoch\b": "cyan"}


def show(report: str, styles: Mapping[str, str]) -> None:
    text = Text(report)
    for pattern, style in styles.items():
        text.highlight_regex(pattern, style)
    Console(soft_wrap=True).print(text)
