"""How a client writes requests and reads replies in each protocol. Nothing here uses ctxplan's own dialects."""

import json
from dataclasses import dataclass

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]}


@dataclass(frozen=True)
class Said:
    """A reply, as the client sees it."""

    items: list  # for the history
    text: str
    calls: list  # (id, name, arguments)
    input_tokens: int | None


def events(stream):
    lines = (line[5:].strip() for line in stream.splitlines() if line.startswith(b"data:"))
    return [json.loads(line) for line in lines if line != b"[DONE]"]


class Messages:
    name, model = "anthropic", "claude-sonnet-4-6"

    def path(self, model, stream):
        return "/v1/messages"

    def body(self, model, system, tools, history, stream):
        declared = [{"name": name, "description": text, "input_schema": SCHEMA} for name, text in tools.items()]
        body = {"model": model, "max_tokens": 1000, "system": system, "messages": history, "stream": stream}
        return body | ({"tools": declared} if tools else {})

    def user(self, text):
        return [{"role": "user", "content": text}]

    def results(self, outputs):
        """`outputs` holds (id, name, text)."""
        parts = [{"type": "tool_result", "tool_use_id": id, "content": text} for id, _, text in outputs]
        return [{"role": "user", "content": parts}]

    def read(self, content, stream):
        reply = self._gather(events(content)) if stream else json.loads(content)
        parts = reply["content"]
        return Said(
            [{"role": "assistant", "content": parts}],
            "".join(part["text"] for part in parts if part["type"] == "text"),
            [(part["id"], part["name"], part["input"]) for part in parts if part["type"] == "tool_use"],
            sum(count for name, count in reply["usage"].items() if name.endswith("input_tokens")),
        )

    def _gather(self, stream):
        assert [event["type"] for event in stream if event["type"].startswith("message")] == [
            "message_start",
            "message_delta",
            "message_stop",
        ]
        parts, usage = [], {}
        for event in stream:
            usage |= event.get("message", event).get("usage", {})
            if event["type"] == "content_block_start":
                assert event["index"] == len(parts)
                parts.append(event["content_block"])
            elif event["type"] == "content_block_delta":
                part = parts[event["index"]]
                part |= {key: part.get(key, "") + text for key, text in event["delta"].items() if key != "type"}
        for part in parts:
            if arguments := part.pop("partial_json", ""):
                part["input"] = json.loads(arguments)
        return {"content": parts, "usage": usage}


class Chat:
    name, model = "chat", "gpt-5"

    def path(self, model, stream):
        return "/v1/chat/completions"

    def body(self, model, system, tools, history, stream):
        declared = [
            {"type": "function", "function": {"name": name, "description": text, "parameters": SCHEMA}}
            for name, text in tools.items()
        ]
        body = {"model": model, "messages": [{"role": "system", "content": system}, *history], "stream": stream}
        usage = {"stream_options": {"include_usage": True}} if stream else {}
        return body | usage | ({"tools": declared} if tools else {})

    def user(self, text):
        return [{"role": "user", "content": text}]

    def results(self, outputs):
        return [{"role": "tool", "tool_call_id": id, "content": text} for id, _, text in outputs]

    def read(self, content, stream):
        reply = self._gather(events(content)) if stream else json.loads(content)
        message = reply["choices"][0]["message"]
        calls = [(call["id"], call["function"]) for call in message.get("tool_calls") or []]
        return Said(
            [message],
            message["content"] or "",
            [(id, function["name"], json.loads(function["arguments"])) for id, function in calls],
            (reply.get("usage") or {}).get("prompt_tokens"),
        )

    def _gather(self, stream):
        choices = [choice for event in stream for choice in event["choices"]]
        assert sum(bool(choice["finish_reason"]) for choice in choices) == 1
        calls = []
        for piece in (piece for choice in choices for piece in choice["delta"].get("tool_calls") or []):
            if piece["index"] == len(calls):
                calls.append({"id": piece["id"], "type": "function", "function": {"name": "", "arguments": ""}})
            for key, text in piece["function"].items():
                calls[piece["index"]]["function"][key] += text
        text = "".join(choice["delta"].get("content") or "" for choice in choices)
        message = {"role": "assistant", "content": text or None} | ({"tool_calls": calls} if calls else {})
        return {"choices": [{"message": message}], "usage": stream[-1].get("usage")}


MESSAGES, CHAT = Messages(), Chat()
