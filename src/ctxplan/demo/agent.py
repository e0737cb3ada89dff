"""An ordinary agent loop over Anthropic Messages. It uses the cache well, and tells ctxplan only its name."""

import json
from collections.abc import Callable, Iterable
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from ctxplan.core.blocks import Json
from ctxplan.core.errors import CtxplanError
from ctxplan.demo.workspace import TOOLS

MODEL = "claude-sonnet-4-6"
SYSTEM = (
    "You are a coding agent in a small Python project. Reproduce a problem before you change anything, make the "
    "smallest change that fixes it, add a test, and run the whole suite. End each task with a short report."
)
_MARKER = {"cache_control": {"type": "ephemeral"}}
_HEADERS = {
    "anthropic-version": "2023-06-01",
    "content-type": "application/json",
    "user-agent": "demo-agent",
    "x-api-key": "none",
    "x-ctxplan-run": "demo",
    "x-ctxplan-workflow": "freight",
}


def work(url: str, use: Callable[[str, Json], str], tasks: Iterable[str], on_task: Callable[[str], None]) -> None:
    messages: list[Json] = []
    for task in tasks:
        on_task(task)
        content: list[Json] = [{"type": "text", "text": task}]
        while content:
            messages.append({"role": "user", "content": content})
            reply = _ask(url, messages)
            messages.append({"role": "assistant", "content": reply})
            content = [
                {"type": "tool_result", "tool_use_id": call["id"], "content": use(call["name"], call["input"])}
                for call in reply
                if call["type"] == "tool_use"
            ]


def _ask(url: str, messages: list[Json]) -> list[Json]:
    """The history only grows, with a marker at its end, so each call reads all of the last one from the cache."""
    *earlier, newest = messages
    marked = newest | {"content": [*newest["content"][:-1], newest["content"][-1] | _MARKER]}
    system = [{"type": "text", "text": SYSTEM} | _MARKER]
    body = {"model": MODEL, "max_tokens": 4096, "tools": TOOLS, "system": system, "messages": [*earlier, marked]}
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=60)) as connection:
        connection.request("POST", "/v1/messages", json.dumps(body), _HEADERS)
        response = connection.getresponse()
        answer = response.read().decode()
    if response.status != 200:
        raise CtxplanError(f"the demo's call failed with HTTP {response.status}: {answer}")
    return list(json.loads(answer)["content"])
