"""Take a tool's output out of the JSON, XML or header lines that an agent put around it."""

import re
import sys
from typing import Any

import msgspec
from msgspec import Struct

from ctxplan.reducers.types import Wrapper

_OUTPUT_KEYS = ("output", "output_head", "output_tail", "stdout", "stderr", "content", "text", "result", "results")
_DECODER = msgspec.json.Decoder(float_hook=msgspec.Raw)  # a decimal keeps its exact digits
_ONE_LEVEL = msgspec.json.Decoder(list[msgspec.Raw] | dict[str, msgspec.Raw] | str)
_HUGE = 1_000_000
_FRAME = 2000  # a wrapper's opening and closing each lie within this many characters
_OPENING = re.compile(
    r"<\w+>(?:.*\n){0,20}?(?:</\w+>)?<(?:output|output_head|stdout|content)>\n"
    r"|(?:Command: (?:.*\n){1,40}?)?(?:(?:Chunk ID:|Wall time:|Exit code:|Process|Original token|Total output) .*\n)+"
    r"Output:\n"
    r"|(?:Error: )?Exit code:? -?\d+\n"
)
_CLOSING = re.compile(
    r"\n(?:</(?:output|output_tail|stdout|stderr|content)>"
    r"|\[(?:The command|Command finished|Current working directory|Python [Ii]nterpreter).*"
    r"|Command exited with code \d+"
    r"|<(system-reminder|bash_metadata)>(?:.*\n){0,12}?.*</\1>"
    r")$",
    re.MULTILINE,
)


class Output(Struct, frozen=True):
    text: str
    wrapper: Wrapper = Wrapper()

    @property
    def first_line(self) -> int:
        """The number, in the readable text, of this output's first line."""
        return 1 if self.wrapper.quoted else self.wrapper.before.count("\n") + 1


def unwrap(text: str) -> Output:
    return _from_json(text) or _from_lines(text)


def readable(text: str) -> str:
    """The text whose lines gap markers count. Only a line feed ends a line."""
    output = _from_json(text)
    return output.text if output else text


def parse_json(text: str, most: int = sys.maxsize) -> Any:
    """The value of a JSON text, or None if it is not one. A list's items beyond `most` may be left as `Raw`."""
    try:
        return _parse(text, most, levels=4)
    except (ValueError, RecursionError, msgspec.DecodeError):
        return None


def _parse(text: str | msgspec.Raw, most: int, levels: int) -> Any:
    """A huge text goes piece by piece. At once it would take a second, and hold up every other thread."""
    if len(text) < _HUGE or not levels:
        return _DECODER.decode(text)
    value = _ONE_LEVEL.decode(text)
    if isinstance(value, list):
        return [_parse(item, most, levels - 1) for item in value[:most]] + value[most:]
    return {key: _parse(each, most, levels - 1) for key, each in value.items()} if isinstance(value, dict) else value


def _from_lines(text: str) -> Output:
    opening = _OPENING.match(text[:_FRAME])
    start, end = opening.end() if opening else 0, len(text)
    for closing in reversed(list(_CLOSING.finditer(text, max(start, end - _FRAME)))):
        if text[closing.end() : end].strip():
            break
        end = closing.start()
    return Output(text[start:end], Wrapper(text[:start], text[end:]))


def _from_json(text: str) -> Output | None:
    if not text.startswith(("{", "[")) or _many_strings(text[:_HUGE]) or _many_strings(text):
        return None
    if not (value := parse_json(text)):
        return None
    slots = _slots(value)
    if not slots:
        return None
    # Later fields follow the first under their own names, so that one range of line numbers covers them all.
    (holder, key), rest = slots[0], slots[1:]
    inner = holder[key] + "".join(f"\n[{name}]\n{other[name]}" for other, name in rest)
    for other, name in rest:
        other[name] = ""
    holder[key] = msgspec.Raw(b"\0")  # no encoded JSON holds this byte, so it marks the place
    before, _, after = msgspec.json.encode(value).decode().partition("\0")
    if len(before) + len(after) > min(_FRAME, 200 + len(inner)):
        return None  # a record with a text field, not a wrapper
    return Output(inner, Wrapper(before, after, quoted=True))


def _many_strings(text: str) -> bool:
    """Too many for a wrapper. The start of a huge text is often enough to tell."""
    return text.count('"') - text.count('\\"') > _FRAME


def _slots(value: Any) -> list[tuple[dict[str, Any], str]]:
    """The fields that hold output: an object's own, or those of MCP text parts."""
    parts = value.get("content") if isinstance(value, dict) else value
    if isinstance(parts, list):
        texts = [part for part in parts if isinstance(part, dict) and part.get("type") == "text"]
        slots = [(part, "text") for part in texts]
    else:
        slots = [(value, key) for key in _OUTPUT_KEYS]
    slots = [(holder, key) for holder, key in slots if isinstance(holder.get(key), str)]
    return [(holder, key) for holder, key in slots if holder[key]] or slots[:1]
