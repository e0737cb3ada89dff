"""What the examples share: a model to talk to, and the loop that any agent has."""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anthropic

from ctxplan.testing import Emulator
from ctxplan.testing.script import Model, Step

MODEL = os.environ.get("MODEL", "claude-sonnet-4-6")
Script = Sequence[Step | Model]
Tool = Callable[[str], str]


@contextmanager
def connect(script: Script) -> Iterator[tuple[anthropic.Anthropic, Path]]:
    """A client and a scratch folder. The model is real if there is a key, and otherwise the emulator plays `script`."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if os.environ.get("ANTHROPIC_API_KEY"):
            yield anthropic.Anthropic(), Path(folder)
        else:
            print("No ANTHROPIC_API_KEY, so a scripted model answers.\n")
            with Emulator(script).serve() as url:
                yield anthropic.Anthropic(base_url=url, api_key="dummy"), Path(folder)


def run(client: anthropic.Anthropic, messages: list[Any], question: str, tools: Mapping[str, Tool]) -> str:
    """An append-only tool loop, which knows nothing of ctxplan. Each tool takes one string."""
    schema = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
    declared: list[Any] = [
        {"name": name, "description": f.__doc__, "input_schema": schema} for name, f in tools.items()
    ]
    messages.append({"role": "user", "content": question})
    for _ in range(20):
        reply = client.messages.create(model=MODEL, max_tokens=2000, tools=declared, messages=messages)
        messages.append({"role": "assistant", "content": reply.content})
        results = [
            {"type": "tool_result", "tool_use_id": call.id, "content": tools[call.name](str(call.input["input"]))}
            for call in reply.content
            if call.type == "tool_use"
        ]
        if not results:
            return "".join(block.text for block in reply.content if block.type == "text")
        messages.append({"role": "user", "content": results})
    raise RuntimeError("the model did not finish in 20 calls")
