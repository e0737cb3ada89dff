"""Shorten tool output to a preview. Pure: the same text, origin and budget always give the same bytes."""

from collections.abc import Callable

from msgspec import Struct

from ctxplan.core.tokens import estimate
from ctxplan.reducers import (
    blob,
    build,
    diff,
    html,
    listing,
    log,
    outline,
    prose,
    sarif,
    search,
    snapshot,
    table,
    testruns,
)
from ctxplan.reducers.difference import difference
from ctxplan.reducers.outcome import outcome
from ctxplan.reducers.sample import Sample, sample
from ctxplan.reducers.sheet import Sheet
from ctxplan.reducers.source import looks_like_source, was_read
from ctxplan.reducers.types import Origin, Preview
from ctxplan.reducers.wrappers import readable, unwrap

__all__ = ["REDUCERS", "Origin", "Preview", "Reducer", "classify", "difference", "outcome", "readable", "reduce"]

_NOTICE_TOKENS = 50
_WORTHWHILE = 0.8  # a preview larger than this share of the original is not worth what it hides


class Reducer(Struct, frozen=True):
    name: str
    recognise: Callable[[Sample], bool]
    shrink: Callable[[Sheet], str]
    quotes_code: bool = False  # lines of code are normal in this kind of output, and do not make it source


# The first to recognise an output takes it.
REDUCERS = (
    Reducer("sarif", sarif.recognise, sarif.shrink, quotes_code=True),
    Reducer("json", outline.recognise, outline.shrink, quotes_code=True),
    Reducer("html", html.recognise, html.shrink, quotes_code=True),
    Reducer("snapshot", snapshot.recognise, snapshot.shrink, quotes_code=True),
    Reducer("diff", diff.recognise, diff.shrink, quotes_code=True),
    Reducer("tests", testruns.recognise, testruns.shrink, quotes_code=True),
    Reducer("build", build.recognise, build.shrink, quotes_code=True),
    Reducer("search", search.recognise, search.shrink, quotes_code=True),
    Reducer("blob", blob.recognise, blob.shrink),
    Reducer("listing", listing.recognise, listing.shrink),
    Reducer("table", table.recognise, table.shrink),
    Reducer("text", prose.recognise, prose.shrink),
    Reducer("log", log.recognise, log.shrink),
)


def classify(text: str, origin: Origin) -> str:
    """The name of the reducer for this output, or "code" for a source file."""
    reducer = _choose(unwrap(text).text, origin)
    return reducer.name if reducer else "code"


def reduce(text: str, origin: Origin, budget: int) -> Preview | None:
    """A preview of about `budget` tokens, or up to twice that for failures. None for code, or if it saves little."""
    if budget < 1:
        raise ValueError(f"a preview's budget must be at least 1 token, not {budget}")
    output = unwrap(text)
    reducer = _choose(output.text, origin)
    if reducer is None:
        return None
    tokens = estimate(text[: budget * 200])  # enough to tell whether the preview is worthwhile
    if tokens <= budget:
        return None
    body = reducer.shrink(Sheet(output.text, budget, origin, output.first_line))
    preview = Preview(reducer.name, body, output.wrapper)
    return preview if estimate(preview.render("")) + _NOTICE_TOKENS <= _WORTHWHILE * tokens else None


def _choose(text: str, origin: Origin) -> Reducer | None:
    if was_read(origin, len(text)):
        return None
    seen = sample(text)
    if search.is_excerpt(seen):
        return None
    reducer = next(reducer for reducer in REDUCERS if reducer.recognise(seen))
    return None if not reducer.quotes_code and looks_like_source(seen) else reducer
