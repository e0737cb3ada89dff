"""Reads transcripts. A format is one module, and one line in `IMPORTERS`."""

import gzip
import json
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

from msgspec import Struct

from ctxplan.core.blocks import Json
from ctxplan.replay.importers import (
    atif,
    claude_code,
    codex,
    corpus,
    gemini_cli,
    messages,
    mini_swe_agent,
    opencode,
    openhands,
    pi,
    swe_agent,
)
from ctxplan.replay.transcript import Transcript, TranscriptError

ODD_SHAPE = (KeyError, IndexError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


class Importer(Protocol):
    """A module with these names is an importer. A file's records are its lines, its list's items, or its one object."""

    NAME: str

    def recognises(self, records: Sequence[Json]) -> bool: ...

    def read(self, records: Sequence[Json]) -> Iterable[Transcript]: ...


IMPORTERS: tuple[Importer, ...] = (
    claude_code,
    codex,
    gemini_cli,
    opencode,
    pi,
    atif,
    openhands,
    mini_swe_agent,
    swe_agent,
    corpus,
    messages,  # last, since other formats hold message lists too
)


class Imported(Struct, frozen=True):
    format: str
    transcripts: tuple[Transcript, ...]
    warning: str = ""


class UnknownFormatError(TranscriptError):
    """The file is sound, and is no transcript that ctxplan knows."""


def read_file(path: Path) -> Imported:
    records, warning = (opencode.export(path), "") if path.suffix == ".db" else _records(_text(path))
    importer = next((each for each in IMPORTERS if records and each.recognises(records)), None)
    if importer is None:
        raise UnknownFormatError(
            "it is in no transcript format that ctxplan knows" if records else "it holds no record"
        )
    try:
        return Imported(importer.NAME, tuple(importer.read(records)), warning)
    except ODD_SHAPE as error:
        cause = f"a record lacks the field {error}" if isinstance(error, KeyError) else f"a field is odd ({error})"
        raise TranscriptError(f"it has the {importer.NAME} format, but {cause}") from error


def _text(path: Path) -> str:
    try:
        data = path.read_bytes()
        return (gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data).decode("utf-8-sig", errors="replace")
    except (OSError, EOFError, zlib.error) as error:
        raise TranscriptError(getattr(error, "strerror", None) or str(error)) from error


def _records(text: str) -> tuple[list[Json], str]:
    values: list[Any] = []
    warning = ""
    try:
        values.extend(_values(text))
    except json.JSONDecodeError as error:
        if not values or "\n" in text[error.pos :].strip():
            raise TranscriptError(f"line {error.lineno} is not valid JSON: {error.msg}") from error
        warning = "its last line is incomplete, and was left out"
    except RecursionError as error:
        raise TranscriptError("its JSON is nested too deeply") from error
    items = (item for value in values for item in (value if isinstance(value, list) else [value]))
    return [item for item in items if isinstance(item, dict)], warning


def _values(text: str) -> Iterator[Any]:
    """JSON values with white space between, which covers a document and JSON Lines alike."""
    decoder, at = json.JSONDecoder(), 0
    while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):  # type: ignore[attr-defined]
        value, at = decoder.raw_decode(text, at)
        yield value
