"""Huge text, a piece at a time. A hash, split or encoding of all of it would hold up every other thread."""

from collections.abc import Iterator

PIECE = 1_000_000  # characters


def pieces(text: str) -> Iterator[str]:
    return (text[start : start + PIECE] for start in range(0, len(text), PIECE))


def split_lines(text: str) -> list[str]:
    """The same as splitting at each line feed."""
    lines: list[str] = []
    start = 0
    while (end := text.find("\n", start + PIECE)) >= 0:
        lines += text[start:end].split("\n")
        start = end + 1
    lines += text[start:].split("\n")
    return lines
