"""Carries a request through the engine to the emulator, in any protocol and without sockets."""

import msgspec

from ctxplan.core.request import Message
from ctxplan.dialects import find
from ctxplan.exchange import open_exchange


def through(engine, emulator, path, body, headers=None):
    """One client request, as a transport would carry it. Returns the status and what the client gets."""
    message = Message(path, headers or {}, msgspec.json.encode(body))
    return carry(open_exchange(engine, find(path)[0], message), emulator)


def carry(exchange, emulator):
    status, received = 200, b""
    while not exchange.done:
        response = emulator.handle(exchange.outgoing.path, exchange.outgoing.headers, exchange.outgoing.body)
        if response.status == 200 and "event-stream" in response.headers["content-type"]:
            received += b"".join(map(exchange.feed, response.chunks)) + exchange.end_stream()
        else:
            status = status if exchange.streaming else response.status
            content = exchange.receive(response.status, response.read())
            received, status = (received + content, status) if exchange.done else (received, 200)
    return status, received
