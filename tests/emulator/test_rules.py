"""What each protocol refuses, and the unusual shapes that it must accept."""

import pytest

from ctxplan.testing import Emulator, ToolCall, Turn
from emulator.wire import BASH, assistant, chat, claude, gemini, message, responses, result, text, use, user

GO = user("Go")
NOTE = message("system", "Note")
AUTO = {"type": "ephemeral"}
BREAK = {"prompt_cache_breakpoint": {"mode": "explicit"}}


def refused(send, request, error, emulator=None, **fields):
    emulator = emulator or Emulator()
    record, reply = send(emulator, request, **fields)
    assert record.status in (400, 404)
    assert error in reply["error"]["message"]
    return emulator.rejected[-1] is record and record.cost == 0


@pytest.mark.parametrize(
    ("messages", "fields", "error"),
    [
        ([GO, assistant(use("a")), GO], {}, "without `tool_result` blocks immediately after: a"),
        ([GO, assistant(use("a")), user("First", result("a"))], {}, "without `tool_result`"),
        ([GO, assistant(use("a")), NOTE, user(result("a"))], {}, "without `tool_result`"),
        ([user(result("a"))], {}, "unexpected `tool_use_id`"),
        ([GO, assistant(use("a")), user(result("a"), result("a"))], {}, "single result"),
        ([GO, *[assistant(use("a")), user(result("a"))] * 2], {}, "must be unique"),
        ([GO, assistant(use("a.b")), user(result("a.b"))], {}, "should match pattern"),
        ([user("")], {}, "non-empty"),
        ([user(" \n")], {}, "non-whitespace"),
        ([user(*[text("a", "5m")] * 5)], {}, "maximum of 4"),
        ([user(*[text("a", "5m")] * 4)], {"cache_control": AUTO}, "maximum of 4"),
        ([user(text("a", "5m"), text("b", "1h"))], {}, "must not come after"),
        ([user(text("a", "1h"))], {"cache_control": AUTO}, "another ttl"),
        ([GO, assistant({"type": "thinking", "cache_control": AUTO}), GO], {}, "thinking.cache_control"),
        ([GO], {"tools": [BASH, {**BASH, "name": "b", "defer_loading": True, "cache_control": AUTO}]}, "deferred"),
        ([GO], {"tools": [{**BASH, "defer_loading": True}]}, "defer_loading=false"),
        ([GO], {"tools": [BASH, BASH]}, "unique"),
        ([GO], {"tools": [{**BASH, "strict": True}]}, "additionalProperties"),
        ([NOTE, GO], {}, "must follow a user turn"),
        ([GO, NOTE, GO], {}, "must be last or precede"),
        ([GO, NOTE], {"model": "claude-sonnet-4-5"}, 'Unexpected role "system"'),
        ([GO, assistant("Sure")], {}, "prefill"),
        ([GO], {"tool_choice": {"type": "any"}}, "forced"),
        ([GO], {"context_management": {"edits": [{"type": "clear_tool_uses_20250919"}]}}, "context-management-2025"),
        ([GO], {"thinking": {"type": "adaptive", "block_binding": {"a": 1}}}, "thinking-binding-controls"),
        ([GO], {"max_tokens": None}, "max_tokens"),
        ([{"role": "user"}], {}, "content: Field required"),
        ([7], {}, "wrong type"),
    ],
)
def test_messages_refuses(messages, fields, error):
    assert refused(claude, messages, error, **fields)


def test_messages_accepts_system_turns_and_what_it_does_not_know():
    history = [GO, {**NOTE, "output_config": {}}, assistant(use("a"), {"type": "new"}), user(result("a")), GO, NOTE]
    record, reply = claude(Emulator([Turn("ok", extra={"checks": [1]})]), history, safeguards={})
    kinds = [block.kind for block in record.prompt.blocks]
    assert (kinds, reply["checks"]) == (["user", "system", "call", "other", "result", "user", "system"], [1])


CALLER = {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "bash", "arguments": "{}"}}]}
ANSWER = {"role": "tool", "tool_call_id": "a", "content": "done"}
FUNCTION = {"type": "function", "function": {"name": "bash"}}


@pytest.mark.parametrize(
    ("messages", "fields", "error"),
    [
        ([GO, CALLER], {}, "must be followed by tool messages"),
        ([GO, CALLER, GO, ANSWER], {}, "must be followed by tool messages"),
        ([GO, ANSWER], {}, "must be a response to"),
        ([GO, {"role": "assistant", "content": None}, GO], {}, "got null"),
        ([GO], {"tools": [{"type": "function", "function": {"name": "a b"}}]}, "must match"),
        ([GO], {"stream_options": {"include_usage": True}}, "stream_options"),
        ([{**GO, **BREAK}], {}, "Unknown parameter"),
        ([user(text("a") | BREAK)], {"model": "gpt-5.5"}, "not supported on this model"),
        ([GO], {"prompt_cache_options": {"ttl": "12h"}}, "ttl"),
        ([GO, CALLER, ANSWER], {"model": "deepseek-v4-pro", "tools": [FUNCTION]}, "reasoning_content"),
    ],
)
def test_chat_refuses(messages, fields, error):
    assert refused(chat, messages, error, **fields)


ASK = {"role": "user", "content": "Go"}
CALL = {"type": "function_call", "call_id": "a", "name": "bash", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "done"}
TRIGGER = {"type": "compaction_trigger"}


@pytest.mark.parametrize(
    ("items", "fields", "error"),
    [
        ([ASK, CALL], {}, "No tool output found for function call a"),
        ([ASK, OUTPUT, CALL], {}, "No tool call found for function call output with call_id a"),
        ([ASK, CALL, OUTPUT, CALL, OUTPUT], {}, "Duplicate"),
        ([ASK, {"type": "reasoning", "id": "rs", "summary": []}, CALL, OUTPUT], {}, "not persisted"),
        ([ASK, {"type": "reasoning", "encrypted_content": "x"}, CALL, OUTPUT], {}, "could not be verified"),
        ([{"type": "additional_tools", "role": "developer", "tools": [], **BREAK}, ASK], {}, "Unknown parameter"),
        ([ASK, assistant({"type": "output_text", "text": "a", **BREAK})], {}, "Unknown parameter"),
        ([ASK, assistant({"type": "input_text", "text": "a"})], {}, "Invalid value"),
        ([ASK], {"previous_response_id": "resp_9"}, "not found"),
        ([TRIGGER, ASK], {}, "must be the last"),
    ],
)
def test_responses_refuses(items, fields, error):
    assert refused(responses, items, error, **fields)


def test_reasoning_needs_its_successor_with_the_id_intact():
    emulator = Emulator([Turn(calls=[ToolCall("bash", id="a")]), "ok"])
    reasoning, call = responses(emulator, [ASK])[1]["output"]
    assert refused(responses, [ASK, reasoning, ASK], "required following item", emulator)
    assert refused(responses, [ASK, reasoning, CALL, OUTPUT], "required following item", emulator)
    assert responses(emulator, [ASK, {**reasoning, "id": None}, {**call, "id": None}, OUTPUT])[0].status == 200


@pytest.mark.parametrize(("model", "kept"), [("gpt-5.5", 0), ("gpt-5.6-sol", 1)])
def test_only_newer_models_see_the_reasoning_of_earlier_turns(model, kept):
    emulator = Emulator()
    output = responses(emulator, [ASK], model=model)[1]["output"]
    assert len(responses(emulator, [ASK, *output, ASK], model=model)[0].prompt.of("thinking")) == kept


def test_tools_declared_in_the_input_shape_their_calls():
    emulator = Emulator([Turn(calls=[ToolCall("exec", "run()")]), "ok"])
    namespace = {"type": "namespace", "name": "functions", "tools": [{"type": "custom", "name": "exec"}]}
    opening = [{"type": "additional_tools", "role": "developer", "tools": [namespace]}, ASK]
    reasoning, call = responses(emulator, opening)[1]["output"]
    assert (call["type"], call["namespace"], call["input"]) == ("custom_tool_call", "functions", "run()")
    parts = [{"type": "input_text", "text": words} for words in ("one", "two")]
    output = {"type": "custom_tool_call_output", "call_id": call["call_id"], "output": parts}
    record, _ = responses(emulator, [*opening, reasoning, call, output, {"type": "configuration_update"}])
    assert record.prompt.tools == ("exec",)
    assert [(block.name, block.text) for block in record.prompt.of("result")] == [("exec", "one\ntwo")]


def test_a_compaction_trigger_gives_one_item_and_spares_the_script():
    emulator = Emulator(["Next"])
    (item,) = responses(emulator, [ASK, CALL, OUTPUT, TRIGGER])[1]["output"]
    record, _ = responses(emulator, [ASK, item])
    assert (item["type"], record.status, record.prompt.blocks[-1].name) == ("compaction", 200, "compaction")


def turn(role, *parts):
    return {"role": role, "parts": list(parts)}


SAY = turn("user", {"text": "Go"})
UNSIGNED = {"functionCall": {"name": "bash"}}
SKIPPED = {**UNSIGNED, "thoughtSignature": "skip_thought_signature_validator"}
RESPONSE = turn("user", {"functionResponse": {"name": "bash", "response": {"output": "done"}}})


@pytest.mark.parametrize(
    ("contents", "error"),
    [
        ([SAY, turn("model", UNSIGNED), RESPONSE], "missing a thought_signature"),
        ([SAY, turn("model", {**UNSIGNED, "thoughtSignature": "AAAA"}), RESPONSE], "Corrupted"),
        ([SAY, turn("model", SKIPPED, UNSIGNED), RESPONSE, RESPONSE], "number of function response parts"),
        ([SAY, RESPONSE], "immediately after a function call"),
        ([SAY, turn("model", SKIPPED), turn("user", {"functionResponse": {"name": "bash", "response": ""}})], "object"),
        ([turn("user")], "must not be empty"),
    ],
)
def test_gemini_refuses(contents, error):
    assert refused(gemini, contents, error)


def test_gemini_needs_signatures_only_in_the_current_turn():
    contents = [SAY, turn("model", UNSIGNED), RESPONSE, SAY, turn("model", SKIPPED), RESPONSE]
    assert gemini(Emulator(), contents)[0].status == 200


@pytest.mark.parametrize("feature", ["cache_control", "some-beta"])
def test_a_gateway_refuses_named_features(feature):
    emulator = Emulator(unsupported=[feature])
    assert refused(claude, [user(text("a", "5m"))], feature, emulator, beta="other, some-beta")
    assert claude(emulator, [GO])[0].status == 200
