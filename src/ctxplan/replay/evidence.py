"""Missing evidence: the recorded agent quoted something from earlier that the model could no longer have seen.

This shares no code with the optimizer's own idea of a name, which would then be marking its own work.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ctxplan.bind.facts import arguments
from ctxplan.core.blocks import Block, Role
from ctxplan.core.layout import Action
from ctxplan.dialects.reading import to_text
from ctxplan.optimize.draft import Draft
from ctxplan.reducers import readable

SHORTEST_LINE = 30
_WORD = re.compile(r"[A-Za-z_]\w{7,}", re.ASCII)
_DISTINCTIVE = re.compile(r"[A-Za-z\d]_[A-Za-z\d]|[a-z][A-Z]|\d")
_GUTTER = re.compile(r"^[ \t]*(?:\d+[\t→:|]|[+-](?![+-]))?[ \t]*", re.MULTILINE)  # line numbers and diff signs


class Quote(Struct, frozen=True):
    text: str
    sources: tuple[Block, ...]
    """The earlier blocks that hold it, oldest first."""


class QuoteIndex:
    """Follows a history from its start, and finds what each reply took from before it."""

    def __init__(self, head: Sequence[Block]) -> None:
        self._given = {piece for block in head for piece in _pieces(block)}
        self._sources: dict[str, list[Block]] = {}

    def read(self, blocks: Sequence[Block]) -> tuple[Quote, ...]:
        pieces = [(block, _pieces(block)) for block in blocks]
        repeated = {piece for _, found in pieces for piece in found & self._sources.keys()} - self._given
        quotes = tuple(Quote(piece, tuple(self._sources[piece])) for piece in sorted(repeated))
        for block, found in pieces:
            for piece in found:
                self._sources.setdefault(piece, []).append(block)
        return quotes

    def forget(self) -> None:
        self._sources = {}


def _pieces(block: Block) -> set[str]:
    """A block's long lines and distinctive names."""
    if block.role is Role.THINKING:
        return set()
    text = "\n".join(value for _, value in arguments(block)) if block.role is Role.CALL else readable(block.text)
    lines = {line for line in map(str.rstrip, _GUTTER.sub("", text).split("\n")) if len(line) >= SHORTEST_LINE}
    return lines | set(filter(_DISTINCTIVE.search, set(_WORD.findall(text))))


def lacking(quotes: Sequence[Quote], prompt: str) -> list[Quote]:
    """Those that a prompt's text holds neither as they are nor inside a JSON string."""
    return [quote for quote in quotes if quote.text not in prompt and to_text(quote.text)[1:-1] not in prompt]


def missing(quotes: Sequence[Quote], draft: Draft) -> list[Quote]:
    places, edited = draft.rendered.places, draft.layout.renderings
    doubtful = [q for q in quotes if not any(b.id in places and b.id not in edited for b in reversed(q.sources))]
    return lacking(doubtful, "\n".join(_visible(draft))) if doubtful else []


def _visible(draft: Draft) -> Iterator[str]:
    places, renderings = draft.rendered.places, draft.layout.renderings
    cleared = {places.get(id) for id, rendering in renderings.items() if rendering.action is Action.CLEAR}
    for at, block in enumerate(draft.rendered.blocks):
        if at not in cleared and block.role is not Role.THINKING:
            yield block.text
