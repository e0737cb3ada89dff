"""Wire protocols. A dialect reads a request into blocks, and writes edits back into the same JSON."""

from ctxplan.dialects import anthropic, chat, gemini, responses
from ctxplan.dialects.base import Dialect, Route

DIALECTS: tuple[Dialect, ...] = (anthropic, chat, responses, gemini)


def find(path: str) -> tuple[Dialect, Route] | None:
    """The dialect that a POST to this path speaks, if any does."""
    bare = path.partition("?")[0].rstrip("/")
    return next(((dialect, route) for dialect in DIALECTS if (route := dialect.route(bare))), None)
