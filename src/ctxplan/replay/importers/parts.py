"""The pieces of a message in Anthropic's form, from the pieces that transcripts hold."""

from datetime import UTC, datetime
from typing import Any

from ctxplan.core.blocks import Json
from ctxplan.core.usage import Usage
from ctxplan.dialects.reading import to_text
from ctxplan.reducers.wrappers import parse_json


def words(content: Any) -> str:
    """The text of a string, or of a list of parts in any protocol."""
    if isinstance(content, list):
        return "\n".join(filter(None, (each if isinstance(each, str) else each.get("text") for each in content)))
    return content if isinstance(content, str) else "" if content is None else to_text(content)


def text(content: Any) -> list[Json]:
    return [{"type": "text", "text": said}] if (said := words(content)) else []


def thinking(content: Any) -> list[Json]:
    return [{"type": "thinking", "thinking": said, "signature": ""}] if (said := words(content)) else []


def tool_use(id: str, name: str, arguments: Any) -> Json:
    parsed = parse_json(arguments) if isinstance(arguments, str) else arguments
    input = parsed if isinstance(parsed, dict) else {"input": arguments}
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def tool_result(id: str, content: Any, error: bool = False) -> Json:
    return {"type": "tool_result", "tool_use_id": id, "content": words(content), "is_error": error}


def tool(definition: Json) -> Json:
    spec = definition.get("function") or definition
    schema = spec.get("input_schema") or spec.get("parameters") or {"type": "object"}
    name = spec.get("name") or spec["type"]
    return {"name": name, "description": spec.get("description") or "", "input_schema": schema}


def seconds(stamp: str | float | None) -> float | None:
    """A time without a zone is taken as UTC, so that the reader's daylight saving adds no pause."""
    if not isinstance(stamp, str):
        return stamp
    moment = datetime.fromisoformat(stamp)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def usage(prompt: Any, read: Any = 0, written: Any = 0, output: Any = 0, long: Any = 0) -> Usage | None:
    """`prompt` includes what was cached. Clients write zeros where the provider reported nothing."""
    counts = [int(count or 0) for count in (prompt, read, written, long, output)]
    return Usage(*counts) if any(counts) else None


def long_writes(counts: Json) -> int:
    return int((counts.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0)


def provider_usage(counts: Json | None) -> Usage | None:
    """Usage as Anthropic, OpenAI or LiteLLM report it."""
    if not counts:
        return None
    details = counts.get("prompt_tokens_details") or counts.get("input_tokens_details") or {}
    cached, written = counts.get("cache_read_input_tokens") or 0, counts.get("cache_creation_input_tokens") or 0
    read = details.get("cached_tokens") or counts.get("cached_input_tokens") or cached
    prompt = counts.get("prompt_tokens") or (counts.get("input_tokens") or 0) + cached + written
    output = counts.get("completion_tokens") or counts.get("output_tokens")
    return usage(prompt, read, written, output, long_writes(counts))
