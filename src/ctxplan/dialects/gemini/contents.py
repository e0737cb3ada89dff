"""Gemini's `contents` as blocks.

A call is named by its tool and its place in the reply, and never by its `id`: many have none, and clients make up
their own after the reply has passed us.
"""

import base64
from collections.abc import Sequence

from ctxplan.core.blocks import Block, Json, Role, digest
from ctxplan.core.images import document_tokens, image_tokens
from ctxplan.dialects.gemini.fields import get, repeated
from ctxplan.dialects.reading import BlockList, to_text

_SKIP = "skip_thought_signature_validator"
NO_SIGNATURE = base64.b64encode(_SKIP.encode()).decode()
"""What Google has clients put on a call that the model did not sign."""
_URL_SAFE = str.maketrans("+/", "-_", "=")


class _Calls:
    """The calls of one reply, until their responses come."""

    def __init__(self) -> None:
        self._open: list[tuple[str, Json]] = []
        self._answering = False

    def name(self, call: Json) -> str:
        if self._answering:
            self._open, self._answering = [], False
        place = sum(earlier["name"] == call["name"] for _, earlier in self._open)
        self._open.append((f"{digest(call['name'])[:6]}.{place}", call))
        return self._open[-1][0]

    def answered_by(self, response: Json) -> str:
        self._answering = True
        alike = [entry for entry in self._open if entry[1]["name"] == response["name"]]
        if not alike:
            return digest(response["name"])[:6]
        entry = next((each for each in alike if response.get("id") and each[1].get("id") == response["id"]), alike[0])
        self._open.remove(entry)
        return entry[0]


def read_items(items: Sequence[Json], salt: str = "") -> tuple[Block, ...]:
    blocks, calls = BlockList(salt), _Calls()
    for item in items:
        role, parts = Role.ASSISTANT if item.get("role") == "model" else Role.USER, repeated(item, "parts")
        if not parts:
            blocks.add(role, "", None, item, opaque=True)
        for part in parts:
            _read_signature(blocks, part, item)
            if call := get(part, "functionCall"):
                arguments = to_text(call.get("args") or {})
                blocks.add(Role.CALL, arguments, part, item, call_id=calls.name(call), name=call["name"])
            elif response := get(part, "functionResponse"):
                _read_response(blocks, part, item, calls.answered_by(response))
            else:
                read_part(blocks, Role.THINKING if part.get("thought") else role, part, item)
    return tuple(blocks.blocks)


def _read_signature(blocks: BlockList, part: Json, item: Json) -> None:
    """It is sent as part of `part`. A block of its own tells apart two replies that read the same."""
    signature = get(part, "thoughtSignature")
    if signature and signature not in (_SKIP, NO_SIGNATURE):
        blocks.add(Role.THINKING, "", None, item, rest=signature.translate(_URL_SAFE), rest_tokens=0)


def read_part(blocks: BlockList, role: Role, part: Json, item: Json | None) -> None:
    if part.get("text") is not None:
        blocks.add(role, part["text"], part, item)
    else:
        blocks.add(role, "", part, item, opaque=True, rest=to_text(part), rest_tokens=_media_tokens(part))


def _read_response(blocks: BlockList, part: Json, item: Json, call_id: str) -> None:
    response = get(part, "functionResponse")
    value, media = response.get("response") or {}, tuple(repeated(response, "parts"))
    key = text_key(value)
    blocks.add(
        Role.RESULT,
        value[key] if key else to_text(value),
        part,
        item,
        call_id=call_id,
        error=bool(value.get("error")),
        opaque=bool(get(response, "willContinue")),
        attachments=media,
        rest=to_text(media) if media else "",
        rest_tokens=sum(_media_tokens(each) or 0 for each in media),
    )


def text_key(response: Json) -> str | None:
    """A response must be an object, so clients wrap plain output as {"output": text}, or under another name."""
    return next((key for key, value in response.items() if len(response) == 1 and isinstance(value, str)), None)


def _media_tokens(part: Json) -> int | None:
    blob = get(part, "inlineData") or get(part, "fileData")
    if not blob:
        return None
    is_image = (get(blob, "mimeType") or "").startswith("image/")
    return image_tokens(blob.get("data"), "gemini") if is_image else document_tokens(blob.get("data"))
