"""`ctxplan serve` as an operator runs it."""

import os
import signal
import socket
import threading

import httpx
import psutil
import pytest

from ctxplan.testing import Turn
from support.postgres import on_postgres, on_sqlite, wait_until
from support.protocols import CHAT
from support.script import bash, restore
from support.team import command, served


def refuses(url):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", httpx.URL(url).port)) != 0


@pytest.fixture
def upstream(rig):
    with rig.emulator.serve() as url:
        yield url


def stop_in_mid_stream(rig, server, headers=None):
    """The port closes at once, and the stream goes on to its end."""
    rig.script(Turn("Zzzzzz and the rest.", hold=(hold := threading.Event())))
    agent = rig.agent(CHAT, stream=True).say("Hello.")
    rig.expect_moved_prefix("this is a conversation of its own")
    with httpx.stream(
        "POST", f"{rig.url}{agent.path}?q=private", json=agent.body(), headers=headers, timeout=60
    ) as reply:
        server.process.terminate()
        wait_until(lambda: refuses(rig.url))
        assert server.process.poll() is None
        hold.set()
        assert reply.read().endswith(b"[DONE]\n\n")
    assert server.process.wait(60) == 0


@on_sqlite
def test_shutdown_lets_a_stream_finish_and_records_it_and_the_log_has_no_secret(rig, upstream):
    key = command(rig, "keys", "create", "default").strip()
    with served("--store", rig.location, "--upstream", upstream, "--require-keys") as server:
        rig.url = server.until("listening")["url"]
        stop_in_mid_stream(rig, server, {"x-ctxplan-key": key})
        line = server.until("request")
    assert {"path": "/v1/chat/completions", "status": 200, "tenant": "default", "call": 1}.items() <= line.items()
    assert not any(secret in str(server.lines) for secret in (key, "private", "Hello"))
    assert sum(row.cost for row in rig.store.ledger()) == pytest.approx(rig.emulator.bill)


def test_shutdown_does_not_wait_for_ever(rig):
    rig.configure(limits={"shutdown_seconds": 0.01})
    rig.script(Turn("Zzzzzz and the rest.", hold=threading.Event()))
    agent = rig.agent(CHAT, stream=True).say("Hello.")
    with httpx.stream("POST", rig.serve() + agent.path, json=agent.body(), timeout=60) as reply:
        rig.close()
        with pytest.raises(httpx.TransportError):
            reply.read()
    assert rig.store.call().trace.model_calls[0].error


@on_postgres
def test_workers_share_a_port_and_a_dead_one_is_replaced(rig, upstream):
    with served("--store", rig.location, "--upstream", upstream, "--workers", 2) as server:
        rig.url = server.until("listening")["url"]
        with httpx.Client(base_url=rig.url, headers={"connection": "close"}, timeout=60) as rig.http:
            rig.script(bash("run api"), restore(query="777777"), bash("ls"), "Done.")
            agent = rig.agent(CHAT).say("Fix it.")
            agent.step()
            os.kill(victim := server.until("request")["pid"], signal.SIGKILL)
            assert agent.finish().text == "Done."
            server.until("is started again")
            wait_until(lambda: rig.http.get("/ctxplan/ready") and len(answering(server) - {victim}) == 2)
        rig.check()
        children = psutil.Process(server.process.pid).children()
        stop_in_mid_stream(rig, server)
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in children))


def answering(server):
    server.until("request")
    return {line["pid"] for line in server.lines if line["message"] == "request"}
