"""Responses input: where its items come from, and what makes them invalid."""

from collections.abc import Container, Sequence

from ..codec import Json, unseal
from ..exchange import Account, ApiError, require

CALLS = ("function_call", "custom_tool_call")
OUTPUTS = ("function_call_output", "custom_tool_call_output")


def kind(item: Json) -> str:
    return str(item.get("type") or ("message" if "role" in item else "item_reference"))


def gather(body: Json, account: Account) -> list[Json]:
    """The stored history followed by the request's own items, with references resolved."""
    previous = body.get("previous_response_id")
    require(not (previous and body.get("conversation")), "'previous_response_id' and 'conversation' are exclusive.")
    if previous and previous not in account.histories:
        raise ApiError(f"Previous response with id '{previous}' not found.", code="previous_response_not_found")
    given = body.get("input") or []
    require(given or previous, "One of 'input' or 'previous_response_id' must be provided.")
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    stored = account.items if body.get("store") is not False else {}
    return [*(account.histories[previous] if previous else ()), *(_resolve(item, stored) for item in items)]


def _resolve(item: Json, stored: dict[str, Json]) -> Json:
    bare = kind(item) == "reasoning" and not item.get("encrypted_content") and not item.get("content")
    if kind(item) != "item_reference" and not (bare and item.get("id")):
        return item
    if item["id"] not in stored:
        message = f"Item with id '{item['id']}' not found. Items are not persisted when `store` is set to false."
        raise ApiError(message, 404)
    return stored[item["id"]]


def check_order(items: Sequence[Json], async_tools: Container[str]) -> None:
    ids: set[str] = set()
    calls: dict[str, str] = {}
    waiting: set[str] = set()
    for index, item in enumerate(items):
        if item.get("id"):
            require(item["id"] not in ids, f"Duplicate item found with id {item['id']}.")
            ids.add(item["id"])
        if kind(item) in CALLS:
            require(item["call_id"] not in calls, f"Duplicate call found with call_id {item['call_id']}.")
            calls[item["call_id"]] = kind(item)
            if not item.get("async") and item["name"] not in async_tools:
                waiting.add(item["call_id"])
        elif kind(item) in OUTPUTS and (call := item.get("call_id")):
            found = f"{calls.get(call)}_output" == kind(item)
            require(found, f"No tool call found for {kind(item).replace('_', ' ')} with call_id {call}.")
            waiting.discard(call)
        elif kind(item) == "compaction_trigger":
            require(index == len(items) - 1, "A 'compaction_trigger' must be the last input item.")
    for call in sorted(waiting):
        raise ApiError(f"No tool output found for {calls[call].replace('_', ' ')} {call}.")


def decrypt(item: Json, trust: bool) -> Json:
    """What a reasoning or compaction item holds; nothing if it is foreign and trusted."""
    claims = unseal(item["encrypted_content"]) or {}
    intact = claims.get("type") == kind(item) and item.get("id") in (None, claims.get("id"))
    if not intact and (claims or not trust):
        message = f"The encrypted content for item {item.get('id')} could not be verified."
        raise ApiError(message, code="invalid_encrypted_content")
    return claims


def check_successor(item: Json, successor: Json | None, expected_id: str | None) -> None:
    """Reasoning is followed by what it led to. A client may drop both ids, but not the successor's alone."""
    follows = successor is not None and (
        successor.get("role") == "assistant" or kind(successor).endswith(("_call", "reasoning", "program"))
    )
    if successor and expected_id and (item.get("id") or successor.get("id")):
        follows = follows and successor.get("id") == expected_id
    require(follows, f"Item '{item.get('id')}' of type 'reasoning' was provided without its required following item.")
