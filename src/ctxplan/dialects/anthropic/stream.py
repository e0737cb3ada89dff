"""Streams in Messages."""

from collections import defaultdict

import msgspec

from ctxplan.core.blocks import Json
from ctxplan.core.request import Prompt
from ctxplan.core.usage import Usage
from ctxplan.dialects.anthropic.replies import is_restore, merge, read_usage
from ctxplan.dialects.sse import Event, frame


def splicer(prompt: Prompt, hide_restores: bool) -> "MessagesSplicer":
    return MessagesSplicer(hide_restores)


class _Round:
    """One model call's events, gathered into the body that it would have had unstreamed."""

    def __init__(self) -> None:
        self.message: Json = {}
        self.parts: dict[int, Json] = {}
        self.pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self.places: dict[int, int] = {}  # the client's index for each block that it sees
        self.ending: list[Event] = []

    def add_delta(self, index: int, delta: Json) -> None:
        for field, value in delta.items():
            if field == "citation":
                self.parts[index]["citations"] = [*(self.parts[index].get("citations") or []), value]
            elif field != "type" and isinstance(value, str):
                self.pieces[index, field].append(value)

    def add_ending(self, event: Event) -> None:
        self.ending.append(event)
        usage = {key: value for key, value in (event.data.get("usage") or {}).items() if value is not None}
        self.message |= (event.data.get("delta") or {}) | {"usage": (self.message.get("usage") or {}) | usage}

    def body(self) -> Json:
        for (index, field), pieces in self.pieces.items():
            part = self.parts[index]
            if field == "partial_json":
                part["input"] = _arguments("".join(pieces))
            else:
                part[field] = (part.get(field) or "") + "".join(pieces)
        return self.message | {"content": list(self.parts.values())}


def _arguments(text: str) -> Json:
    try:
        return msgspec.json.decode(text, type=dict)
    except msgspec.DecodeError:  # there were none, or the reply was cut short
        return {}


class MessagesSplicer:
    def __init__(self, hide_restores: bool) -> None:
        self._hide = hide_restores
        self._round = _Round()
        self._bodies: list[Json] = []
        self._ending: list[Event] = []
        self._shown = 0
        self._spliced = False

    def feed(self, event: Event) -> bytes:
        data, current = event.data, self._round
        match data.get("type"):
            case "message_start":
                current.message = dict(data["message"])
                return b"" if self._bodies else event.raw
            case "content_block_start":
                self._start_block(data["index"], data["content_block"])
            case "content_block_delta":
                current.add_delta(data["index"], data["delta"])
            case "content_block_stop":
                pass
            case "message_delta" | "message_stop":
                current.add_ending(event)
                return b""
            case _:
                return event.raw
        place = current.places.get(data["index"])
        if place is None:
            return b""
        return frame(data | {"index": place}, named=True) if self._spliced else event.raw

    def _start_block(self, index: int, part: Json) -> None:
        self._round.parts[index] = dict(part)
        if self._hide and is_restore(part):
            self._spliced = True
        else:
            self._round.places[index] = self._shown
            self._shown += 1

    def is_complete(self) -> bool:
        return any(event.data["type"] == "message_stop" for event in self._round.ending)

    def end_round(self) -> Json | None:
        ended, self._round = self._round, _Round()
        self._ending = ended.ending
        if not ended.ending:
            return None
        self._bodies.append(ended.body())
        return self._bodies[-1]

    def usage(self) -> Usage | None:
        return read_usage(self._round.message.get("usage"))

    def close(self, notice: str) -> bytes:
        if not self._spliced:
            return b"".join(event.raw for event in self._ending)
        merged = merge(self._bodies, notice)
        events = self._text_events(notice) if notice else []
        for _, data in self._ending:
            if data["type"] == "message_delta":
                # The client saw the first round's input in `message_start`. These figures overwrite it.
                data = data | {
                    "delta": data["delta"] | {"stop_reason": merged["stop_reason"]},
                    "usage": merged["usage"],
                }
            events.append(data)
        return b"".join(frame(data, named=True) for data in events)

    def _text_events(self, text: str) -> list[Json]:
        return [
            {"type": "content_block_start", "index": self._shown, "content_block": {"type": "text", "text": ""}},
            {"type": "content_block_delta", "index": self._shown, "delta": {"type": "text_delta", "text": text}},
            {"type": "content_block_stop", "index": self._shown},
        ]

    def fail(self, error: Json) -> bytes:
        return frame(error | {"type": "error"}, named=True)

    def error(self, event: Event) -> str | None:
        return event.raw.decode(errors="replace") if event.data.get("type") == "error" else None
