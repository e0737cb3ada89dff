"""Between HTTP bodies and requests."""

import gzip
import json
import re
import sys
import zlib

import msgspec

from ctxplan.core.blocks import Json
from ctxplan.core.errors import MalformedRequestError, UnsupportedRequestError
from ctxplan.core.request import Message, Request
from ctxplan.dialects.base import Dialect
from ctxplan.execute.relay import UNFAMILIAR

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


def with_body(message: Message, body: Json) -> Message:
    headers = {name: value for name, value in message.headers.items() if name != "content-encoding"}
    return Message(message.path, headers, msgspec.json.encode(body))
