"""What the emulator gives back: a response for the client, and a record for the test."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from threading import Event
from typing import Any, Literal

import msgspec

from .codec import decode_body
from .prompt import Prompt


@dataclass(frozen=True)
class Usage:
    """Tokens of one call, counted the same way for every protocol."""

    prompt: int = 0  # includes cache reads and writes
    cache_read: int = 0
    cache_write: int = 0
    cache_write_long: int = 0  # the part of cache_write with the longer lifetime
    output: int = 0  # includes reasoning
    reasoning: int = 0

    @property
    def uncached(self) -> int:
        return self.prompt - self.cache_read - self.cache_write


# Bytes to send, an event to wait for, or an error that drops the connection.
Frame = bytes | Event | ConnectionError


class Chunks:
    """A response body. Iterating it blocks at a hold, and raises ConnectionError at a cut."""

    def __init__(self, frames: Sequence[Frame]) -> None:
        self.frames = frames
        self.ended = Event()
        self.abandoned = False

    def __iter__(self) -> Iterator[bytes]:
        try:
            for position, frame in enumerate(self.frames, 1):
                if position == len(self.frames):  # a client that stops at the last frame has not left early
                    self.finish()
                if isinstance(frame, bytes):
                    yield frame
                elif isinstance(frame, Event):
                    frame.wait()
                else:
                    raise frame
        finally:
            self.close()

    def finish(self) -> None:
        """The provider has sent all that it will."""
        self.frames = ()
        self.ended.set()

    def close(self) -> None:
        """The client stops reading."""
        if not self.ended.is_set():
            self.abandoned = True
            self.finish()


@dataclass(frozen=True)
class Response:
    status: int
    headers: Mapping[str, str]
    chunks: Chunks

    def read(self) -> bytes:
        return b"".join(self.chunks)

    def json(self) -> Any:
        return msgspec.json.decode(self.read())


Reason = Literal["invalid", "overflow", "unsupported"]


@dataclass(frozen=True)
class Record:
    """One request, and what became of it."""

    path: str
    headers: Mapping[str, str] = field(repr=False)  # names in lower case
    raw: bytes = field(repr=False)  # as received, so perhaps compressed
    prompt: Prompt = field(repr=False)  # without blocks if the request was invalid
    response: Response = field(repr=False)
    time: float
    error: str | None = None
    refused: Reason | None = None  # None for a scripted failure too
    usage: Usage = field(default_factory=Usage)
    cost: float = 0.0
    thinking_dropped: int = 0
    results_cleared: int = 0

    @cached_property
    def body(self) -> Any:
        """The request's JSON. It is parsed on demand, as long runs would otherwise hold every history twice."""
        return decode_body(self.raw, self.headers.get("content-encoding"))

    @property
    def status(self) -> int:
        return self.response.status

    @property
    def ended(self) -> Event:
        """Set once the response is sent or the client has left."""
        return self.response.chunks.ended

    @property
    def disconnected(self) -> bool:
        return self.response.chunks.abandoned
