"""Streams in Chat Completions."""

from typing import Any

from ctxplan.core.blocks import Json
from ctxplan.core.request import Feature, Prompt
from ctxplan.core.usage import Usage
from ctxplan.dialects.chat.read import as_parts
from ctxplan.dialects.chat.replies import is_restore, merge, read_usage
from ctxplan.dialects.sse import Event, frame

_NOT_JOINED = ("role", "id", "type", "name", "format")  # some servers repeat these in every chunk


def splicer(prompt: Prompt, hide_restores: bool) -> "ChatSplicer":
    return ChatSplicer(hide_restores, hide_usage=Feature.STREAM_USAGE in prompt.features)


def _gather(whole: Json, delta: Json) -> None:
    """Add a delta to what has come so far: text is joined, and list entries with one index are one entry."""
    for key, value in delta.items():
        known = whole.get(key)
        if isinstance(known, list | str) and {type(known), type(value)} == {list, str}:
            whole[key] = known = as_parts(known)
            value = as_parts(value)
        if isinstance(value, dict):
            _gather(whole.setdefault(key, {}), value)
        elif isinstance(value, list):
            _gather_list(whole.setdefault(key, []), value)
        elif isinstance(value, str) and known and key not in _NOT_JOINED:
            whole[key] = known + value
        elif value is not None and not known:
            whole[key] = value


def _gather_list(whole: list[Any], entries: list[Any]) -> None:
    for entry in entries:
        if not isinstance(entry, dict):
            whole.append(entry)
            continue
        known = _continued(whole, entry)
        if known is None:
            whole.append(known := {})
        _gather(known, entry)


def _continued(whole: list[Json], entry: Json) -> Json | None:
    """The earlier entry that this one adds to. A new id is a new entry, for servers that never count."""
    known = next((each for each in reversed(whole) if each.get("index") == entry.get("index")), None)
    if known is None or any(entry.get(key) and known.get(key) not in (None, entry[key]) for key in ("id", "type")):
        return None
    return known


class ChatSplicer:
    def __init__(self, hide_restores: bool, hide_usage: bool) -> None:
        self._hide_restores, self._hide_usage = hide_restores, hide_usage
        self._bodies: list[Json] = []
        self._envelope: Json = {}
        self._spliced = False
        self._held: list[Event] = []
        self._ending: list[Event] = []
        self._message: Json = {}
        self._stop: str | None = None
        self._usage: Json | None = None

    def feed(self, event: Event) -> bytes:
        data = event.data
        self._usage = data.get("usage") or self._usage
        if data.get("error"):
            return event.raw
        if not data.get("choices"):
            ends = self._held or data.get("usage") or b"[DONE]" in event.raw
            return self._hold(event) if ends else event.raw
        self._envelope = self._envelope or {
            key: data[key] for key in ("id", "object", "created", "model") if key in data
        }
        choice = data["choices"][0]
        delta = self._visible(choice.get("delta") or {})
        if choice.get("finish_reason"):
            self._stop = choice["finish_reason"]
            if not any(value for key, value in delta.items() if key != "role"):
                return self._hold(Event(event.raw, data | {"choices": [choice | {"delta": delta}]}))
            # The last chunk carries content, which must not wait for the rounds that may follow.
            ending = data | {"choices": [choice | {"delta": {}}]}
            self._hold(Event(frame(ending), ending))
        elif not self._spliced:
            return event.raw
        return self._chunk(data | {"usage": None}, choice | {"delta": delta, "finish_reason": None}) if delta else b""

    def _hold(self, event: Event) -> bytes:
        self._held.append(event)
        return b""

    def _visible(self, delta: Json) -> Json:
        """Record the delta, and return it without restore calls, and with the other calls renumbered."""
        visible = {key: value for key, value in delta.items() if key != "tool_calls"}
        _gather(self._message, visible)
        for piece in delta.get("tool_calls") or []:
            calls = self._message.setdefault("tool_calls", [])
            _gather_list(calls, [piece])
            call = _continued(calls, piece) or piece
            if self._hide_restores and is_restore(call):
                self._spliced = True
            else:
                index = [each for each in calls if not (self._hide_restores and is_restore(each))].index(call)
                visible.setdefault("tool_calls", []).append(piece | {"index": index})
        if self._bodies:
            visible.pop("role", None)
        return visible

    def _chunk(self, data: Json, choice: Json) -> bytes:
        return frame(data | self._envelope | {"choices": [choice]})

    def is_complete(self) -> bool:
        return any(b"[DONE]" in event.raw and not event.data for event in self._held)

    def end_round(self) -> Json | None:
        message, stop, usage, self._ending = self._message, self._stop, self._usage, self._held
        self._message, self._stop, self._usage, self._held = {}, None, None, []
        if not self._ending:
            return None
        for call in message.get("tool_calls") or []:
            call.pop("index", None)
            call.setdefault("type", "function")
        self._bodies.append({"choices": [{"message": message, "finish_reason": stop}], "usage": usage})
        return self._bodies[-1]

    def usage(self) -> Usage | None:
        return read_usage(self._usage)

    def close(self, notice: str) -> bytes:
        ending = [
            e for e in self._ending if not (self._hide_usage and e.data.get("usage") and not e.data.get("choices"))
        ]
        if not self._spliced:
            return b"".join(event.raw for event in ending)
        merged = merge(self._bodies, notice)
        said = self._chunk({}, {"index": 0, "delta": {"content": notice}, "finish_reason": None}) if notice else b""
        return said + b"".join(self._restate(event, merged) for event in ending)

    def _restate(self, event: Event, merged: Json) -> bytes:
        if not event.data:
            return event.raw
        stop = merged["choices"][0]["finish_reason"]
        choices = [choice | {"finish_reason": stop} for choice in event.data.get("choices") or []]
        usage = {"usage": merged["usage"]} if event.data.get("usage") else {}
        return frame(event.data | self._envelope | {"choices": choices} | usage)

    def fail(self, error: Json) -> bytes:
        return frame(error)

    def error(self, event: Event) -> str | None:
        return event.raw.decode(errors="replace") if event.data.get("error") else None
