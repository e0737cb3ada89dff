"""Server-sent events, split so that each can be passed on exactly as it came."""

import re
from typing import NamedTuple

import msgspec

from ctxplan.core.blocks import Json

_END = re.compile(rb"\r\n\r\n|\n\n|\r\r")


class Event(NamedTuple):
    raw: bytes
    data: Json
    """Empty for comments, and for data that is not a JSON object."""


class EventReader:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def feed(self, chunk: bytes) -> list[Event]:
        searched = max(0, len(self._buffer) - 3)
        self._buffer += chunk
        ends = [match.end() for match in _END.finditer(self._buffer, searched)]
        events = [_parse(bytes(self._buffer[start:end])) for start, end in zip([0, *ends], ends, strict=False)]
        del self._buffer[: ends[-1] if ends else 0]
        return events

    def flush(self) -> list[Event]:
        """A last event that no blank line followed."""
        rest, self._buffer = bytes(self._buffer), bytearray()
        return [_parse(rest)] if rest else []


def _parse(raw: bytes) -> Event:
    data = b"\n".join(line[5:] for line in raw.splitlines() if line.startswith(b"data:"))
    try:
        return Event(raw, msgspec.json.decode(data, type=dict))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return Event(raw, {})


def frame(data: Json, named: bool = False) -> bytes:
    name = f"event: {data['type']}\n".encode() if named else b""
    return name + b"data: " + msgspec.json.encode(data) + b"\n\n"
