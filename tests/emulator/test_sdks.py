"""The official SDKs hold a conversation with the emulator, streamed and not."""

import threading

import anthropic
import openai
import pytest
from google import genai

from ctxplan.testing import Emulator, Failure, ToolCall, Turn

SYSTEM = "Follow the house rules when you edit code. " * 600
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
CALLS = (ToolCall("bash", {"command": "ls é"}), ToolCall("bash", {"command": "pwd"}))
SCRIPT = (Turn("Looking around.", CALLS), Turn("All done."), Turn("Cut sho", stop="max_tokens"))
ASK = {"role": "user", "content": "Fix it."}
streamed_or_not = pytest.mark.parametrize("streamed", [False, True])


def claude(url):
    return anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0)


def gpt(url):
    return openai.OpenAI(base_url=f"{url}/v1", api_key="dummy", max_retries=0, _strict_response_validation=True)


def gemini(url):
    return genai.Client(api_key="dummy", vertexai=False, http_options={"base_url": url})


@streamed_or_not
def test_messages(streamed):
    emulator = Emulator(SCRIPT)
    request = {
        "model": "claude-opus-5-6",
        "system": SYSTEM,
        "tools": [{"name": "bash", "input_schema": SCHEMA}],
        "thinking": {"type": "adaptive"},
    }

    def send(*messages):
        options = {**request, "messages": messages, "max_tokens": 99, "cache_control": {"type": "ephemeral"}}
        if not streamed:
            return client.messages.create(**options)
        with client.messages.stream(**options) as stream:
            return stream.get_final_message()

    with emulator.serve() as url, claude(url) as client:
        counted = client.messages.count_tokens(**request, messages=[ASK])
        first = send(ASK)
        results = [{"type": "tool_result", "tool_use_id": call.id, "content": "a.py"} for call in first.content[2:]]
        second = send(ASK, {"role": "assistant", "content": first.content}, {"role": "user", "content": results})
        third = send(ASK)

    assert [block.type for block in first.content] == ["thinking", "text", "tool_use", "tool_use"]
    assert (first.content[1].text, first.content[2].input) == ("Looking around.", {"command": "ls é"})
    assert [reply.stop_reason for reply in (first, second, third)] == ["tool_use", "end_turn", "max_tokens"]
    assert counted.input_tokens == first.usage.cache_creation_input_tokens == second.usage.cache_read_input_tokens
    assert first.usage.output_tokens == emulator.calls[0].usage.output
    check_second_prompt(emulator, ["tool", "system", "user", "thinking", "assistant"])


@streamed_or_not
def test_chat(streamed):
    emulator = Emulator(SCRIPT)
    opening = [{"role": "system", "content": SYSTEM}, ASK]
    request = {"model": "gpt-5.6-sol", "tools": [{"type": "function", "function": {"name": "bash"}}]}

    def send(*messages):
        if not streamed:
            return client.chat.completions.create(**request, messages=messages)
        options = {"include_usage": True}
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        for chunk in client.chat.completions.create(**request, messages=messages, stream=True, stream_options=options):
            state.handle_chunk(chunk)
        return state.current_completion_snapshot

    with emulator.serve() as url, gpt(url) as client:
        first = send(*opening)
        message = first.choices[0].message
        results = [{"role": "tool", "tool_call_id": call.id, "content": "a.py"} for call in message.tool_calls]
        second = send(*opening, message.to_dict(), *results)
        third = send(*opening)

    assert (message.content, message.tool_calls[0].function.arguments) == ("Looking around.", '{"command":"ls é"}')
    assert [reply.choices[0].finish_reason for reply in (first, second, third)] == ["tool_calls", "stop", "length"]
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.prompt_tokens
    check_second_prompt(emulator, ["tool", "system", "user", "assistant"])


@streamed_or_not
@pytest.mark.parametrize("stored", [False, True])
def test_responses(streamed, stored):
    emulator = Emulator(SCRIPT)
    request = {
        "model": "gpt-6.3-astra",
        "instructions": SYSTEM,
        "tools": [{"type": "function", "name": "bash", "parameters": SCHEMA, "strict": False}],
        "reasoning": {"summary": "auto"},
    }

    def send(*items, **options):
        if not streamed:
            return client.responses.create(**request, input=items, store=stored, **options)
        with client.responses.stream(**request, input=items, store=stored, **options) as stream:
            events = list(stream)
        assert [event.sequence_number for event in events] == list(range(len(events)))
        return events[-1].response

    with emulator.serve() as url, gpt(url) as client:
        counted = client.responses.input_tokens.count(**request, input=[ASK])
        first = send(ASK)
        results = [{"type": "function_call_output", "call_id": c.call_id, "output": "a.py"} for c in first.output[2:]]
        second = send(*results, previous_response_id=first.id) if stored else send(ASK, *first.output, *results)
        third = send(ASK)

    assert (first.output_text, first.output[2].arguments) == ("Looking around.", '{"command":"ls é"}')
    assert (second.status, third.incomplete_details.reason) == ("completed", "max_output_tokens")
    assert counted.input_tokens == first.usage.input_tokens == second.usage.input_tokens_details.cached_tokens
    check_second_prompt(emulator, ["tool", "system", "user", "thinking", "assistant"])


def test_custom_calls_and_compaction_stream():
    emulator = Emulator([Turn(calls=[ToolCall("exec", "run()", custom=True, namespace="functions")])])
    with emulator.serve() as url, gpt(url) as client:
        with client.responses.stream(model="gpt-6.3-astra", input=[ASK]) as stream:
            call = stream.get_final_response().output[-1]
        with client.responses.stream(model="gpt-6.3-astra", input=[ASK, {"type": "compaction_trigger"}]) as stream:
            compacted = stream.get_final_response().output
    assert (call.type, call.namespace, call.input) == ("custom_tool_call", "functions", "run()")
    assert [item.type for item in compacted] == ["compaction"]


@streamed_or_not
def test_gemini(streamed):
    emulator = Emulator(SCRIPT)
    config = {"system_instruction": SYSTEM, "tools": [{"function_declarations": [{"name": "bash"}]}]}

    def send(message):
        return list(chat.send_message_stream(message)) if streamed else [chat.send_message(message)]

    with emulator.serve() as url, gemini(url) as client:
        counted = client.models.count_tokens(model="gemini-3.8-flash", contents="Fix it.")
        chat = client.chats.create(model="gemini-3.8-flash", config=config)
        first = send("Fix it.")
        calls = first[-1].function_calls
        second = send([genai.types.Part.from_function_response(name=c.name, response={"out": "a.py"}) for c in calls])
        third = send("Go on.")

    assert calls[0].args == {"command": "ls é"}
    assert "".join(fragment.text or "" for fragment in second) == "All done."
    assert third[-1].candidates[0].finish_reason == "MAX_TOKENS"
    assert second[-1].usage_metadata.cached_content_token_count == first[-1].usage_metadata.prompt_token_count
    assert counted.total_tokens == emulator.calls[0].prompt.blocks[-1].tokens
    check_second_prompt(emulator, ["system", "tool", "user", *["assistant"] * len(first[:3])])


def check_second_prompt(emulator, opening):
    first, second = (call.prompt for call in emulator.calls[:2])
    assert second.extends(first)
    assert second.tools == ("bash",)
    assert [block.kind for block in second.blocks] == [*opening, "call", "call", "result", "result"]
    assert [(block.name, block.text) for block in second.of("result")] == [("bash", "a.py")] * 2
    assert len({block.call_id for block in second.of("call")}) == 2
    assert not emulator.rejected


def messages_text(url):
    with claude(url) as client, client.messages.stream(model="claude-opus-5-6", max_tokens=9, messages=[ASK]) as stream:
        yield from stream.text_stream


def chat_text(url):
    with gpt(url) as client, client.chat.completions.create(model="gpt-5.5", messages=[ASK], stream=True) as stream:
        yield from (chunk.choices[0].delta.content for chunk in stream if chunk.choices[0].delta.content)


def responses_text(url):
    with gpt(url) as client, client.responses.stream(model="gpt-5.5", input=[ASK]) as stream:
        yield from (event.delta for event in stream if event.type == "response.output_text.delta")


def gemini_text(url):
    with gemini(url) as client:
        stream = client.models.generate_content_stream(model="gemini-4-neon", contents="Fix it.")
        yield from (fragment.text for fragment in stream if fragment.text)


each_sdk = pytest.mark.parametrize("text_of", [messages_text, chat_text, responses_text, gemini_text])
API_ERRORS = (anthropic.APIError, openai.APIError, genai.errors.APIError)


@each_sdk
def test_a_held_stream_gives_its_first_text_early(text_of):
    hold = threading.Event()
    emulator = Emulator([Turn("onetwosix", hold=hold)])
    with emulator.serve() as url:
        text = text_of(url)
        assert next(text) == "one"
        assert not emulator.calls[0].ended.is_set()
        hold.set()
        assert list(text) == ["two", "six"]
    assert not emulator.calls[0].disconnected


@each_sdk
def test_a_disconnect_is_recorded(text_of):
    emulator = Emulator([Turn("onetwosix", hold=threading.Event())])
    with emulator.serve() as url:
        text = text_of(url)
        next(text)
        text.close()
        assert emulator.calls[0].ended.wait(30)
    assert emulator.calls[0].disconnected


@each_sdk
def test_a_scripted_error_is_free_and_is_no_rejection(text_of):
    emulator = Emulator([Failure(429, "Slow down", {"retry-after": "7"})])
    with emulator.serve() as url, pytest.raises(API_ERRORS, match="Slow down") as caught:
        next(text_of(url))
    assert caught.value.response.headers["retry-after"] == "7"
    assert (emulator.calls[0].status, emulator.bill, emulator.rejected) == (429, 0, [])


@each_sdk
def test_an_error_event_follows_the_first_text(text_of):
    emulator = Emulator([Failure(529, mid_stream=True, text="So far")])
    with emulator.serve() as url:
        text = text_of(url)
        assert next(text) == "So far"
        with pytest.raises(API_ERRORS, match="Overloaded"):
            next(text)
    assert emulator.calls[0].status == 200
    assert emulator.bill > 0


@each_sdk
def test_a_cut_drops_the_connection(text_of):
    emulator = Emulator([Failure(cut=True, text="So far")])
    with emulator.serve() as url:
        text = text_of(url)
        assert next(text) == "So far"
        with pytest.raises(Exception, match=r"incomplete chunked read|Connection error"):
            next(text)
    assert not emulator.calls[0].disconnected


@pytest.mark.parametrize(
    ("text_of", "message"),
    [
        (messages_text, r"prompt is too long: \d+ tokens > 2 maximum"),
        (chat_text, "maximum context length is 2 tokens"),
        (responses_text, "Your input exceeds the context window"),
        (gemini_text, r"input token count \(\d+\) exceeds the maximum number of tokens allowed \(2\)"),
    ],
)
def test_overflow_has_the_providers_message(text_of, message):
    emulator = Emulator(window=2)
    with emulator.serve() as url, pytest.raises(API_ERRORS, match=message):
        next(text_of(url))
    assert [call.refused for call in emulator.rejected] == ["overflow"]
