"""Between the SDKs' objects and wire JSON."""

from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import quote

import msgspec

from ctxplan.core.errors import MalformedRequestError
from ctxplan.core.request import Message
from ctxplan.dialects import find
from ctxplan.dialects.base import Dialect

Protocol = Literal["anthropic", "chat", "responses", "gemini"]

_PATHS = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/{model}:generateContent",
}


def to_json(value: object) -> bytes:
    """An SDK's objects may stand anywhere in it, as when a reply's content is appended to the messages."""
    return msgspec.json.encode(value, enc_hook=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a {type(value).__name__} cannot be written as JSON")
    return value.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude_none=True)


def to_message(request: Mapping[str, Any], protocol: Protocol) -> tuple[Dialect, Message]:
    if protocol not in _PATHS:
        raise ValueError(f"the protocol must be one of {', '.join(_PATHS)}, not {protocol!r}")
    if not isinstance(model := request.get("model"), str):
        raise MalformedRequestError("model: a string is required")
    path = _PATHS[protocol].format(model=quote(model.removeprefix("models/"), safe=""))
    body = {key: value for key, value in request.items() if key != "model" or protocol != "gemini"}
    found = find(path)
    assert found is not None
    return found[0], Message(path, {}, to_json(body))
