"""A client's side of Responses and Gemini, as protocols.py has it for Messages and Chat Completions."""

import json

from support.protocols import SCHEMA, Said, events


class Responses:
    name, model = "responses", "gpt-6.3-astra"

    def path(self, model, stream):
        return "/v1/responses"

    def body(self, model, system, tools, history, stream):
        body = {"model": model, "input": [{"role": "developer", "content": system}, *history]}
        return body | {"stream": stream, "store": False} | ({"tools": self.declare(tools)} if tools else {})

    def declare(self, tools):
        return [
            {"type": "function", "name": name, "description": text, "parameters": SCHEMA}
            for name, text in tools.items()
        ]

    def user(self, text):
        return [{"role": "user", "content": text}]

    def results(self, outputs):
        return [{"type": "function_call_output", "call_id": id, "output": text} for id, _, text in outputs]

    def read(self, content, stream):
        reply = self._gather(events(content)) if stream else json.loads(content)
        items = reply["output"]
        return Said(
            items,
            "".join(part["text"] for item in items if item["type"] == "message" for part in item["content"]),
            [
                (item["call_id"], item["name"], json.loads(item.get("arguments") or item["input"]))
                for item in items
                if "call_id" in item
            ],
            reply["usage"]["input_tokens"],
        )

    def _gather(self, stream):
        assert [event["sequence_number"] for event in stream] == list(range(len(stream)))
        assert len({event["response"]["id"] for event in stream if "response" in event}) == 1
        done = [event for event in stream if event["type"] == "response.output_item.done"]
        assert [(event["output_index"], event["item"]) for event in done] == [
            *enumerate(stream[-1]["response"]["output"])
        ]
        return stream[-1]["response"]


class Gemini:
    name, model = "gemini", "gemini-3.1-pro"

    def path(self, model, stream):
        return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}"

    def body(self, model, system, tools, history, stream):
        declared = [{"name": name, "description": text, "parameters": SCHEMA} for name, text in tools.items()]
        body = {"systemInstruction": {"parts": [{"text": system}]}, "contents": history}
        return body | ({"tools": [{"functionDeclarations": declared}]} if tools else {})

    def user(self, text):
        return [{"role": "user", "parts": [{"text": text}]}]

    def results(self, outputs):
        responses = [{"id": id, "name": name, "response": {"output": text}} for id, name, text in outputs]
        return [{"role": "user", "parts": [{"functionResponse": response} for response in responses]}]

    def read(self, content, stream):
        fragments = events(content) if stream else [json.loads(content)]
        candidates = [fragment["candidates"][0] for fragment in fragments]
        assert ["finishReason" in candidate for candidate in candidates] == [False] * len(fragments[1:]) + [True]
        parts = [part for candidate in candidates for part in candidate["content"]["parts"]]
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        return Said(
            [{"role": "model", "parts": parts}],
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            [(call.get("id"), call["name"], call["args"]) for call in calls],
            fragments[-1]["usageMetadata"]["promptTokenCount"],
        )


RESPONSES, GEMINI = Responses(), Gemini()
