"""Between HTTP bodies and requests."""

import gzip
import json
import re
import sys
import zlib
from collections.abc import Sequence

import msgspec

from ctxplan.core.blocks import Block, Json, Role, own_text
from ctxplan.core.errors import MalformedRequestError, UnsupportedRequestError
from ctxplan.core.layout import Action
from ctxplan.core.request import Feature, Message, Prompt, Request
from ctxplan.dialects.base import Dialect
from ctxplan.execute.relay import UNFAMILIAR
from ctxplan.optimize.draft import Draft
from ctxplan.optimize.markers import client_markers
from ctxplan.optimize.stabilise import passing_note

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_HALF_PAIR = re.compile(r"[\ud800-\udfff]")
_DECOMPRESS = {"identity": bytes, "gzip": gzip.decompress, "deflate": zlib.decompress, "zstd": zstd.decompress}


def read_request(dialect: Dialect, message: Message) -> Request:
    body = decode_body(message)
    try:
        request = dialect.read(message, body)
    except UNFAMILIAR as error:
        raise UnsupportedRequestError(f"its shape is unfamiliar ({type(error).__name__})") from error
    if not isinstance(request.model, str):
        raise MalformedRequestError("model: a string is required")
    if not request.history:
        raise UnsupportedRequestError("it has no history")
    return request


def decode_body(message: Message) -> Json:
    encoding = message.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in _DECOMPRESS:
        raise UnsupportedRequestError(f"its encoding is {encoding}")
    try:
        raw = _DECOMPRESS[encoding](message.body)  # type: ignore[operator]
    except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
        raise MalformedRequestError(f"The request body is not valid {encoding}: {error}") from error
    try:
        return msgspec.json.decode(raw, type=dict)
    except (ValueError, RecursionError) as error:
        mended = _well_formed(raw)
        if mended is None:
            raise MalformedRequestError(f"The request body is not a valid JSON object: {error}") from error
    try:
        return msgspec.json.decode(mended, type=dict)
    except (ValueError, RecursionError) as error:  # as with NaN, which some servers take
        raise UnsupportedRequestError("its JSON cannot be written back as it came") from error


def _well_formed(raw: bytes) -> str | None:
    """JavaScript sends half a surrogate pair after cutting a string. Each half becomes U+FFFD, as in a browser."""
    try:
        body = json.loads(raw)
        return _HALF_PAIR.sub("\ufffd", json.dumps(body, ensure_ascii=False)) if isinstance(body, dict) else None
    except (ValueError, RecursionError):
        return None


def compile_prompt(draft: Draft) -> Prompt:
    """The final blocks: with their markers, and with the note that is not kept."""
    rendered, lifetimes = draft.rendered, {marker.end: marker.lifetime for marker in draft.layout.markers}
    theirs = client_markers(draft)
    if not draft.allows(Feature.MARKERS):
        lifetimes = theirs
    blocks = [block.with_marker(lifetimes.get(end, 0)) for end, block in enumerate(rendered.blocks, 1)]
    if note := passing_note(draft):
        blocks.insert(rendered.note_at, own_text(Role.USER, note))
    head, history = tuple(blocks[: len(rendered.head)]), tuple(blocks[len(rendered.head) :])
    keep = _results_to_keep(draft)
    added = {
        Feature.TOOLS: draft.layout.restore_tool and not (draft.catalog.tools or draft.snapshot.layout.restore_tool),
        Feature.MARKERS: lifetimes.keys() != theirs.keys(),
        Feature.LONG_LIFETIME: max(lifetimes.values(), default=0)
        > max(draft.snapshot.profile.lifetime, *theirs.values(), 0),
        Feature.CLEARING: keep is not None,
        Feature.DROP_THINKING: draft.layout.drops_thinking,
    }
    features = {feature for feature, used in added.items() if used and draft.allows(feature)}
    edited = features or not _same(head + history, draft.catalog.request)
    if edited and draft.allows(Feature.STREAM_USAGE):
        features.add(Feature.STREAM_USAGE)
    return Prompt(head, history, frozenset(features), keep or 0)


def _results_to_keep(draft: Draft) -> int | None:
    """So many that the provider clears exactly what the layout says, however the history has grown."""
    renderings, places = draft.layout.renderings, draft.rendered.places
    results = [
        block.id for block in reversed(draft.catalog.history) if block.role is Role.RESULT and block.id in places
    ]
    return next((n for n, id in enumerate(results) if id in renderings and renderings[id].action is Action.CLEAR), None)


def _same(blocks: Sequence[Block], request: Request) -> bool:
    theirs = request.head + request.history
    return len(blocks) == len(theirs) and all(
        ours.wire is block.wire and not ours.edited and ours.marker == block.marker
        for ours, block in zip(blocks, theirs, strict=True)
    )


def write_request(dialect: Dialect, message: Message, draft: Draft, prompt: Prompt) -> Message:
    """An unedited request goes on byte for byte."""
    request = draft.catalog.request
    if not prompt.features and _same(prompt.head + prompt.history, request):
        return message
    message = Message(message.path, dialect.headers(message.headers, prompt), b"")
    return with_body(message, dialect.write(request, prompt, draft.snapshot.profile))


def with_body(message: Message, body: Json) -> Message:
    headers = {name: value for name, value in message.headers.items() if name != "content-encoding"}
    return Message(message.path, headers, msgspec.json.encode(body))
