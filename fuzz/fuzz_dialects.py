"""Requests and unstreamed replies, through a whole exchange. An input is [protocol, window, request, reply]."""

import json
from contextlib import suppress

from conversations import exchanges, rig

from ctxplan.core.errors import MalformedRequestError, UnsupportedRequestError
from ctxplan.core.request import Message
from ctxplan.dialects import find
from ctxplan.exchange import count_request, open_exchange

SEEDS = list(exchanges(stream=False))
PATHS = sorted({path for path, _, _ in SEEDS})
ROOMY = rig.engine
rig.window(3000)
TIGHT = rig.engine


def seeds():
    for number, (path, request, reply) in enumerate(SEEDS):
        yield json.dumps([PATHS.index(path), number % 2, request, json.loads(reply)]).encode()


def run(data):
    try:
        protocol, tight, *bodies = json.loads(data)
        path, (request, reply) = PATHS[protocol], (json.dumps(body).encode() for body in bodies)
    except (ValueError, TypeError, LookupError, RecursionError):
        path, tight, request, reply = PATHS[len(data) % len(PATHS)], False, data, data
    engine, dialect, message = TIGHT if tight else ROOMY, find(path)[0], Message(path, {}, request)
    with suppress(MalformedRequestError, UnsupportedRequestError):
        exchange = open_exchange(engine, dialect, message)
        for _ in range(20):
            exchange.receive(400 if b'"error": {' in reply else 200, reply)
            if exchange.done:
                count_request(engine, dialect, message)
                engine.store.call(exchange.call_id)  # what was stored can be read back
                return
        raise AssertionError("the exchange never ends")
