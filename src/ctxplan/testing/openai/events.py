"""A finished Responses object, told as a stream."""

from collections.abc import Iterator, Sequence

from ..codec import Json, pieces

# An event's name, less its "response." prefix, and its fields.
Event = tuple[str, Json]


def opening(response: Json) -> Iterator[Event]:
    begun: Json = {**response, "status": "in_progress", "output": [], "usage": None, "incomplete_details": None}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}


def item_events(index: int, item: Json, deltas: Sequence[str]) -> Iterator[Event]:
    at = {"output_index": index, "item_id": item["id"]}
    match item["type"]:
        case "message":
            empty: Json = {"content": [], "status": "in_progress"}
            inner = _text(item["content"][0], deltas, {**at, "content_index": 0})
        case "function_call":
            empty, inner = {"arguments": "", "status": "in_progress"}, _call(item, "arguments", at)
        case "custom_tool_call":
            empty, inner = {"input": ""}, _call(item, "input", at)
        case _:
            # The ciphertext is complete only in the item's last event.
            empty, inner = {"encrypted_content": item["encrypted_content"][:16]}, _summary(item, at)
            empty |= {"summary": []} if "summary" in item else {}
    yield "output_item.added", {"output_index": index, "item": item | empty}
    yield from inner
    yield "output_item.done", {"output_index": index, "item": item}


def _text(part: Json, deltas: Sequence[str], at: Json) -> Iterator[Event]:
    yield "content_part.added", {**at, "part": {**part, "text": ""}}
    for delta in deltas:
        yield "output_text.delta", {**at, "delta": delta, "logprobs": []}
    yield "output_text.done", {**at, "text": part["text"], "logprobs": []}
    yield "content_part.done", {**at, "part": part}


def _call(item: Json, field: str, at: Json) -> Iterator[Event]:
    for delta in pieces(item[field]):
        yield f"{item['type']}_{field}.delta", {**at, "delta": delta}
    yield f"{item['type']}_{field}.done", {**at, field: item[field]}


def _summary(item: Json, item_at: Json) -> Iterator[Event]:
    for index, part in enumerate(item.get("summary", ())):
        at = {**item_at, "summary_index": index}
        yield "reasoning_summary_part.added", {**at, "part": {**part, "text": ""}}
        for delta in pieces(part["text"]):
            yield "reasoning_summary_text.delta", {**at, "delta": delta}
        yield "reasoning_summary_text.done", {**at, "text": part["text"]}
        yield "reasoning_summary_part.done", {**at, "part": part}
