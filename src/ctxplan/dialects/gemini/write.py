"""Blocks as a Gemini request."""

from collections.abc import Sequence

from ctxplan.core.blocks import MODEL_ROLES, Block, Json, Role
from ctxplan.core.profiles import Profile
from ctxplan.core.request import Prompt, Request
from ctxplan.dialects.gemini.contents import text_key
from ctxplan.dialects.gemini.fields import get, spelling
from ctxplan.dialects.gemini.read import WRAPPER
from ctxplan.dialects.reading import by_item, tools_of, without


def write(request: Request, prompt: Prompt, profile: Profile) -> Json:
    wrapped = get(request.body, WRAPPER)
    body: Json = (wrapped or request.body) | {"contents": _contents(prompt.history)}
    if tools := tools_of(request, prompt):
        functions = [_function(block) for block in tools if not block.opaque]
        built_in = [block.wire for block in tools if block.opaque]
        body["tools"] = [{"functionDeclarations": functions}, *built_in] if functions else built_in
    key = spelling(body, "systemInstruction")
    if system := [_part(block) for block in prompt.head if block.role is Role.SYSTEM]:
        body[key] = (body.get(key) or {}) | {"parts": system}
    else:
        body.pop(key, None)
    return request.body | {spelling(request.body, WRAPPER): body} if wrapped else body


def _function(block: Block) -> Json:
    function: Json = {"name": block.name, "parameters": block.wire} if block.ours else block.wire
    return function | {"description": block.text} if block.ours or block.edited else function


def _contents(history: Sequence[Block]) -> list[Json]:
    """Text and results of ours join the user's turn beside them, since a reply's responses must share one."""
    turns: list[tuple[Json, list[Block]]] = []
    for item, blocks in by_item(history):
        last = turns[-1][1][-1] if turns else None
        if last and (last.ours or blocks[0].ours) and not {last.role, blocks[0].role} & MODEL_ROLES:
            turns[-1][1].extend(blocks)
        else:
            turns.append((item or {"role": "user"}, blocks))
    contents, calls = [], list[str]()
    for item, blocks in turns:
        if blocks[0].ours and blocks[0].role is Role.RESULT:  # without ids, order is what pairs them
            blocks.sort(key=lambda block: calls.index(block.call_id) if block.call_id in calls else len(calls))
        calls[:] = [block.call_id for block in blocks if block.role is Role.CALL]
        parts = [_part(block) for block in blocks if block.wire is not None or block.edited]
        contents.append(item | {"parts": parts} if parts else item)
    return contents


def _part(block: Block) -> Json:
    part: Json = block.wire or {}
    if not block.edited:
        return part
    if block.role is not Role.RESULT:
        return part | {"text": block.text}
    key = spelling(part, "functionResponse")
    name = text_key(part[key].get("response") or {}) or ("error" if block.error else "output")
    return part | {key: without(part[key], "parts") | {"response": {name: block.text}}}
