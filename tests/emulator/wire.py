"""Short ways to write requests and send them in process."""

import json

BINDING = "thinking-binding-controls-2026-08-01"
EDITING = "context-management-2025-06-27"
LONG = "Follow the house rules when you edit code. " * 600
BASH = {"name": "bash", "input_schema": {"type": "object"}}


def post(emulator, path, body, headers=None):
    """Send a request, and return its record with the response's JSON."""
    response = emulator.handle(path, headers or {}, json.dumps(body).encode())
    return emulator.calls[-1], response.json()


def claude(emulator, messages, beta="", **fields):
    body = {"model": "claude-opus-5-6", "max_tokens": 99, "messages": messages, **fields}
    return post(emulator, "/v1/messages?beta=true", body, {"Anthropic-Beta": beta})


def chat(emulator, messages, **fields):
    return post(emulator, "/v1/chat/completions", {"model": "gpt-5.6-sol", "messages": messages, **fields})


def responses(emulator, items, **fields):
    return post(emulator, "/v1/responses", {"model": "gpt-6.3-astra", "input": items, "store": False, **fields})


def gemini(emulator, contents, model="gemini-3.8-flash", **fields):
    return post(emulator, f"/v1beta/models/{model}:generateContent", {"contents": contents, **fields})


def text(words, ttl=None):
    marker = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": words, **marker}


def message(role, *blocks):
    return {"role": role, "content": [text(block) if isinstance(block, str) else block for block in blocks]}


def user(*blocks):
    return message("user", *blocks)


def assistant(*blocks):
    return message("assistant", *blocks)


def use(call_id, name="bash", **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content="done", **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}
