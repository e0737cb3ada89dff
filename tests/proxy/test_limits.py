"""Past a limit, the client gets a refusal in its own protocol's format, and the upstream gets nothing."""

import gzip
import json
import resource
import socket
import threading
import tracemalloc
import zlib
from contextlib import contextmanager

import pytest

from ctxplan.core.settings import Limits
from ctxplan.proxy.limits import allow_descriptors, zstd
from ctxplan.testing import Turn
from support.postgres import wait_until
from support.protocols import CHAT, MESSAGES

MB = 2**20


def request(rig, protocol=CHAT, padding=0, **options):
    agent = rig.agent(protocol, **options).say("Hello.")
    return agent.path, json.dumps(agent.body()).encode() + b" " * padding


@contextmanager
def in_flight(rig, padding=0):
    rig.script(Turn("Zzzzzz and the rest.", hold=(hold := threading.Event())), "Next.")
    path, body = request(rig, padding=padding, stream=True)
    with rig.http.stream("POST", path, content=body) as response:
        yield
        hold.set()
        assert b"rest." in response.read()


def test_the_default_takes_64_mb():
    assert Limits().body_mb >= 64


def test_the_allowance_of_descriptors_is_raised_to_fit_the_limit():
    _, hard = before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, hard))
    try:
        allow_descriptors(Limits(requests=400))
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] > 800
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


@pytest.mark.parametrize("declared", [True, False], ids=["with a length", "chunked"])
def test_a_body_that_is_too_large_is_a_413(rig, protocol, declared):
    rig.configure(limits={"body_mb": 0.1})
    rig.serve()
    path, body = request(rig, protocol, MB // 10)
    status, content = rig.send(path, body if declared else iter([body]))
    error = json.loads(content)
    assert status == 413 and "limits.body_mb" in error["error"]["message"] and not rig.emulator.calls
    assert (error.get("type") == "error") == (protocol is MESSAGES)
    assert rig.send(path, body[: MB // 10])[0] == 200


def test_a_declared_length_is_refused_before_the_body_is_sent(rig, proxy):
    with socket.create_connection((rig.http.base_url.host, rig.http.base_url.port), timeout=30) as client:
        client.sendall(b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1000000000\r\n\r\n")
        assert client.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize(("encoding", "library"), [("gzip", gzip), ("deflate", zlib), ("zstd", zstd)])
def test_a_compressed_body_counts_at_its_full_size_without_taking_it(rig, encoding, library):
    rig.configure(limits={"body_mb": 1})
    rig.serve()
    path, body = request(rig)
    assert rig.send(path, library.compress(body), {"content-encoding": encoding})[0] == 200
    large = library.compress(body + b" " * 64 * MB)
    tracemalloc.start()
    try:
        status, _ = rig.send(path, large, {"content-encoding": encoding})
        assert status == 413 and tracemalloc.get_traced_memory()[1] < 16 * MB
    finally:
        tracemalloc.stop()


def test_deep_json_passes_up_to_a_limit_and_is_then_a_400(rig, proxy, protocol):
    rig.expect_rejections("the emulator has a limit of its own")
    path, body = request(rig, protocol)

    def send(depth):
        return rig.send(path, body.replace(b'{"type": "string"}', b'{"items": ' * depth + b"{}" + b"}" * depth))

    rig.expect_moved_prefix("each request has other tools")
    assert send(200)[0] == 200
    status, content = send(100_000)
    assert status == 400 and "recursion depth" in json.loads(content)["error"]["message"]


@pytest.mark.parametrize(("limit", "value"), [("requests", 1), ("memory_mb", 1)])
def test_one_request_too_many_is_asked_to_come_back(rig, limit, value):
    rig.configure(limits={limit: value})
    rig.serve()
    path, body = request(rig, MESSAGES, MB // 2)
    with in_flight(rig, MB // 2):
        response = rig.http.post(path, content=body)
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")
        assert response.json()["type"] == "error" and f"limits.{limit}" in response.text
        assert rig.http.get("/ctxplan/ready").status_code == 200
    rig.expect_moved_prefix("these are separate conversations")
    wait_until(lambda: rig.http.post(path, content=body).status_code == 200)
