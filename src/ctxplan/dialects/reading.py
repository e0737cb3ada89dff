"""The parts of reading and writing a request that every protocol shares."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from operator import eq
from typing import Any

import msgspec

from ctxplan.core.blocks import CALL_FRAMING, FRAMING, Block, Json, Role, digest, size, total
from ctxplan.core.errors import MalformedRequestError
from ctxplan.core.memo import Memo
from ctxplan.core.request import RESTORE_TOOL, Feature, Prompt, Request

FIVE_MINUTES, ONE_HOUR = 300, 3600
_SESSION_HEADERS = ("x-ctxplan-run", "x-claude-code-session-id", "thread-id", "session-id", "x-session-id")


class BlockList:
    """Collects blocks, and gives each an id that no earlier one has."""

    def __init__(self, salt: str = "") -> None:
        self.blocks: list[Block] = []
        self._salt = salt
        self._seen: dict[str, int] = {}

    def add(
        self,
        role: Role,
        text: str,
        wire: Any,
        item: Json | None,
        *,
        call_id: str = "",
        name: str = "",
        error: bool = False,
        marker: int = 0,
        markers: Sequence[int] = (),
        opaque: bool = False,
        attachments: tuple[Json, ...] = (),
        rest: str = "",
        rest_tokens: int | None = None,
    ) -> None:
        """`rest` is content besides `text`. It is counted as text unless `rest_tokens` says otherwise.

        `markers` has the lifetime, or 0, at each place in the block that can take one.
        """
        id = digest(self._salt, role, call_id, name, text, rest)
        tokens = size(id, text + rest) if rest_tokens is None else size(id, text) + rest_tokens
        tokens += CALL_FRAMING if call_id else FRAMING
        self._seen[id] = repeats = self._seen.get(id, -1) + 1
        id = f"{id}.{repeats}" if repeats else id
        ours, more = bool(self._salt), max(0, len(markers) - markers.count(0) - 1)
        self.blocks.append(
            Block(
                id, role, text, tokens, wire, item, call_id, name, error, marker, opaque, attachments, False, ours, more
            )
        )

    def truncate(self, length: int) -> None:
        for block in self.blocks[length:]:
            self._seen[block.id.partition(".")[0]] -= 1
        del self.blocks[length:]


@dataclass
class _Reading:
    items: list[Json] = field(default_factory=list)
    ends: list[int] = field(default_factory=lambda: [0])
    """How many blocks the first n items made."""
    blocks: BlockList = field(default_factory=BlockList)


_readings = Memo[_Reading](capacity=16_000_000)  # bytes of history
_MOST_KEPT = 4_000_000


def read_history(items: Sequence[Json], read_item: Callable[[BlockList, Json], None], length: int) -> tuple[Block, ...]:
    """Goes on from the last history that began alike, since comparing a message takes far less than reading it.

    Messages that differ only in the order of their keys count as the same.
    """
    key = digest(read_item.__module__, to_text(items[:1]))
    reading = _readings.take(key) or _Reading()
    same = len(list(takewhile(bool, map(eq, reading.items, items))))
    reading.blocks.truncate(reading.ends[same])
    del reading.items[same:], reading.ends[same + 1 :]
    for item in items[same:]:
        read_item(reading.blocks, item)
        reading.items.append(item)
        reading.ends.append(len(reading.blocks.blocks))
    blocks = tuple(reading.blocks.blocks)
    if (weight := 1000 + max(length, 4 * total(blocks))) < _MOST_KEPT:  # `length` is the body's, perhaps compressed
        _readings.put(key, reading, weight)
    return blocks


def is_by_program(call: Json) -> bool:
    """Whether code that the provider is running made the call, and so reads its result."""
    return bool((call.get("caller") or {}).get("type", "direct") != "direct")


def to_text(value: Any) -> str:
    return msgspec.json.encode(value).decode()


def unmarked(part: Json) -> Json:
    return {key: value for key, value in part.items() if key != "cache_control"} if "cache_control" in part else part


def lifetime(part: Json) -> int:
    """Of the part's `cache_control`, in seconds. 0 if it has none."""
    control = part.get("cache_control")
    return 0 if not control else ONE_HOUR if control.get("ttl") == "1h" else FIVE_MINUTES


def marked(part: Json, seconds: int) -> Json:
    """The part with a `cache_control` of that lifetime, or with none."""
    if seconds == lifetime(part):
        return part
    if not seconds:
        return unmarked(part)
    control = part.get("cache_control") or {"type": "ephemeral"}
    return part | {"cache_control": control | {"ttl": "1h"} if seconds >= ONE_HOUR else {"type": "ephemeral"}}


def messages_of(body: Json, key: str = "messages") -> list[Json]:
    """Checks only what no server would accept. Anything odder is for the upstream to judge."""
    messages = body.get(key)
    if not isinstance(messages, list):
        raise MalformedRequestError(f"{key}: a list is required")
    for index, message in enumerate(messages):
        if not isinstance(message, dict) or not isinstance(message.get("role"), str):
            raise MalformedRequestError(f"{key}.{index}: an object with a role is required")
    return messages


def options_hash(body: Json, *names: str) -> str:
    return digest(to_text([body.get(name) for name in names]))[:8]


def session_label(headers: Mapping[str, str]) -> str:
    return next((headers[name][:200] for name in _SESSION_HEADERS if name in headers), "")


def by_item(blocks: Sequence[Block]) -> Iterator[tuple[Json | None, list[Block]]]:
    """Each run of blocks that came from one message. A block of ctxplan's own text stands alone."""
    run: list[Block] = []
    for block in blocks:
        if run and (block.item is not run[0].item or block.item is None):
            yield run[0].item, run
            run = []
        run.append(block)
    if run:
        yield run[0].item, run


def tools_of(request: Request, prompt: Prompt) -> list[Block]:
    """A layout may hold the restore tool while this one request, such as a token count, cannot."""
    refused = "" if Feature.TOOLS in request.features else RESTORE_TOOL
    return [block for block in prompt.head if block.role is Role.TOOL and not (block.ours and block.name == refused)]


def without(value: Json, *keys: str) -> Json:
    return {key: each for key, each in value.items() if key not in keys}


def sealed_tokens(ciphertext: str) -> int:
    """What encrypted text costs once the provider has opened it."""
    return len(ciphertext) // 6
