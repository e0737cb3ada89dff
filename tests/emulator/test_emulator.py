"""Scripts, records, transport and the documentation's examples."""

import base64
import gzip
import json
import re
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

import ctxplan.testing
from ctxplan.testing import Emulator, Failure, ToolCall, Turn
from ctxplan.testing.codec import zstd
from emulator.wire import assistant, chat, claude, result, use, user

BODY = {"model": "gpt-5.5", "max_tokens": 9, "messages": [user("Go")]}
CHAT = "/v1/chat/completions"
EXAMPLES = re.findall(r"```python\n(.*?)```", (Path(__file__).parents[2] / "docs/testing.md").read_text(), re.DOTALL)


def encoded(**fields):
    return json.dumps(BODY | fields).encode()


@pytest.mark.parametrize("example", EXAMPLES, ids=range(len(EXAMPLES)))
def test_the_documentation_runs(example):
    assert "assert " in example
    exec(example, {})


def test_it_imports_nothing_else_from_ctxplan():
    root = Path(ctxplan.testing.__file__).parent
    for path in root.rglob("*.py"):
        outside = r"\." * (len(path.relative_to(root).parts) + 1)
        assert not re.search(rf"^\s*(from|import) (ctxplan|{outside})", path.read_text(), re.MULTILINE), path


def test_a_script_that_runs_out_says_so():
    emulator = Emulator([lambda prompt: prompt.text.upper()])
    assert chat(emulator, [user("Go")])[1]["choices"][0]["message"]["content"] == "GO"
    assert "no step left" in chat(emulator, [user("Go")])[0].error


def test_an_error_in_the_script_reaches_the_test():
    with pytest.raises(ZeroDivisionError), Emulator(lambda prompt: 1 / 0).serve() as url:
        status = httpx.post(url + CHAT, content=encoded()).status_code
    assert status == 500


def test_call_ids_are_unique_across_threads_and_resumed_histories():
    emulator = Emulator(lambda prompt: Turn(calls=[ToolCall("bash")]))
    history = [user("Go"), assistant(use("toolu_000001")), user(result("toolu_000001"))]
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: claude(emulator, history)[1]["content"][0]["id"], range(64)))
    assert len(ids - {"toolu_000001"}) == len(emulator.calls) == 64


def test_in_process_streams_can_be_held_left_and_cut():
    emulator = Emulator([Turn("Hello", hold=threading.Event()), Failure(cut=True)])
    chunks = iter(emulator.handle(CHAT, {}, encoded(stream=True)).chunks)
    assert any(b'"He"' in chunk for chunk in chunks)
    chunks.close()
    with pytest.raises(ConnectionError):
        emulator.handle(CHAT, {}, encoded()).read()
    assert [call.disconnected for call in emulator.calls] == [True, False]


def test_stopping_at_the_last_event_is_no_disconnect():
    emulator = Emulator()
    assert b"data: [DONE]\n\n" in emulator.handle(CHAT, {}, encoded(stream=True)).chunks
    assert emulator.calls[0].ended.is_set() and not emulator.calls[0].disconnected


def test_a_stream_can_fail_before_any_text():
    emulator = Emulator([Failure(529, mid_stream=True, text="")])
    stream = emulator.handle("/v1/messages", {}, encoded(stream=True)).read()
    assert re.findall(rb"event: (\w+)", stream) == [b"message_start", b"error"]


@pytest.mark.parametrize(
    ("path", "encoding", "compress", "status"),
    [
        (CHAT, "gzip", gzip.compress, 200),
        (CHAT, "zstd", zstd.compress, 200),
        (CHAT, "zstd", bytes, 400),
        ("/v1/messages", "gzip", gzip.compress, 200),
        ("/v1/messages", "zstd", zstd.compress, 400),
        ("/v1/messages", "identity", bytes, 200),
    ],
)
def test_large_and_compressed_bodies(path, encoding, compress, status):
    emulator, raw = Emulator(), compress(encoded(padding="x" * 3_000_000))
    with emulator.serve() as url:
        assert httpx.post(url + path, content=raw, headers={"Content-Encoding": encoding}).status_code == status
    assert emulator.calls[0].raw == raw
    assert status == 400 or emulator.calls[0].body["messages"] == BODY["messages"]


@pytest.mark.parametrize("path", ["/v1/messages", CHAT, "/v1/responses", "/v1beta/models/gemini-4:generateContent"])
@pytest.mark.parametrize("raw", [b"{", b"[]", b"{}", b'"\xff"'])
def test_malformed_bodies_get_400(path, raw):
    response = Emulator().handle(path, {}, raw)
    assert response.status == 400
    assert response.json()["error"]["message"]


def test_counts_and_unknown_paths_are_not_model_calls():
    emulator = Emulator([])
    statuses = [emulator.handle(path, {}, encoded()).status for path in ("/v1/messages/count_tokens", "/v1/models")]
    assert (statuses, len(emulator.other_calls), emulator.calls, emulator.rejected) == ([200, 404], 2, [], [])


def test_a_local_model_overflows_as_llama_cpp_does():
    _, reply = chat(Emulator(specs={"my-*": {"window": 2}}), [user("Go")], model="my-llama")
    assert (reply["error"]["type"], reply["error"]["n_ctx"]) == ("exceed_context_size_error", 2)


def test_an_image_costs_its_area_and_not_its_bytes():
    png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 280, 56) + bytes(500_000)
    image = {"type": "image", "source": {"type": "base64", "data": base64.b64encode(png).decode()}}
    assert claude(Emulator(), [user(image)])[0].usage.prompt == 10 * 2 + 3
