"""Handles one request of a client's."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import lru_cache
from typing import TypeVarTuple
from urllib.request import getproxies, proxy_bypass

import aiohttp
from aiohttp import web

from ctxplan.core.errors import MalformedRequestError, StoreError, UnsupportedRequestError
from ctxplan.core.request import Message
from ctxplan.dialects import chat, find
from ctxplan.dialects.base import Dialect, Route
from ctxplan.engine import Engine
from ctxplan.exchange import Exchange, count_request
from ctxplan.proxy import upstream

BYPASS_HEADER = "x-ctxplan-bypass"
CALL_HEADER = "x-ctxplan-call"
log = logging.getLogger("ctxplan")
Ts = TypeVarTuple("Ts")


@dataclass(frozen=True)
class Handler:
    engine: Engine
    session: aiohttp.ClientSession

    async def __call__(self, request: web.Request) -> web.StreamResponse:
        path = request.rel_url.raw_path_qs
        found = find(path) if request.method == "POST" else None
        dialect = found[0] if found else chat
        if request.headers.get("upgrade", "").lower() == "websocket":  # on a 426, clients fall back to HTTP
            return _error(dialect, 426, "ctxplan does not carry WebSockets: use HTTP")
        try:
            message = Message(path, upstream.request_headers(request.headers), await request.read())
            return await (self._planned(request, message, *found) if found else self._pass(request, message))
        except web.HTTPRequestEntityTooLarge as error:
            return _error(dialect, 413, f"ctxplan: {error.text}")
        except MalformedRequestError as error:
            return _error(dialect, 400, str(error))
        except StoreError as error:  # the raw request is no safe fallback, and clients retry a 503
            log.warning("%s", error)
            return _error(dialect, 503, f"ctxplan: {error}")
        except (aiohttp.ClientError, TimeoutError) as error:
            return _error(dialect, 502, f"ctxplan: {_failure(error)}")

    async def _planned(
        self, request: web.Request, message: Message, dialect: Dialect, route: Route
    ) -> web.StreamResponse:
        bypass = message.headers.get(BYPASS_HEADER, "0").lower() not in ("0", "false", "")
        try:
            if route is Route.COUNT:
                return await self._pass(request, await asyncio.to_thread(count_request, self.engine, dialect, message))
            exchange = await asyncio.to_thread(Exchange, self.engine, dialect, message, bypass)
        except UnsupportedRequestError as error:
            log.warning("a request went through untouched, because %s", error)
            return await self._pass(request, message)
        return await self._converse(request, exchange)

    def _send(self, method: str, message: Message) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        url = upstream.target(
            upstream.base_url(self.engine.settings.upstream, message.path, message.headers), message.path
        )
        headers, proxy = upstream.sendable(message.headers), _proxy_for(url.scheme, url.host or "")
        return self.session.request(
            method, url, headers=headers, data=message.body or None, allow_redirects=False, proxy=proxy
        )

    async def _pass(self, request: web.Request, message: Message) -> web.StreamResponse:
        async with self._send(request.method, message) as answer:
            response = web.StreamResponse(status=answer.status, headers=upstream.response_headers(answer.headers))
            await response.prepare(request)
            try:
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            except aiohttp.ClientError:
                _cut(request)
            return response

    async def _converse(self, request: web.Request, exchange: Exchange) -> web.StreamResponse:
        stream = web.StreamResponse()
        try:
            while not exchange.done:
                async with self._send("POST", exchange.outgoing) as answer:
                    headers = upstream.response_headers(answer.headers)
                    headers[CALL_HEADER] = str(exchange.call_id)
                    if answer.status == 200 and answer.content_type == "text/event-stream":
                        if not stream.prepared:
                            stream = web.StreamResponse(headers=headers)
                        await _relay(request, answer, stream, exchange)
                        continue
                    content = await _whole(exchange.receive, answer.status, await answer.read())
                if exchange.done and not stream.prepared:
                    return web.Response(status=answer.status, headers=headers, body=content)
                await _write(request, stream, content if exchange.done else b"")
        except (asyncio.CancelledError, ConnectionResetError) as error:
            # Leaving the `async with` above has closed the upstream connection, which stops the model.
            if isinstance(error, asyncio.CancelledError) or request.transport is None or request.transport.is_closing():
                await _whole(exchange.abort, "the client left")
                raise
            return await _failed(request, stream, exchange, error)
        except (aiohttp.ClientError, TimeoutError) as error:
            return await _failed(request, stream, exchange, error)
        return stream


async def _whole(step: Callable[[*Ts], bytes], *arguments: *Ts) -> bytes:
    """Run a step of an exchange in a thread. If the client leaves, it ends before the next one can begin."""
    work = asyncio.ensure_future(asyncio.to_thread(step, *arguments))
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await work
        raise


async def _relay(
    request: web.Request, answer: aiohttp.ClientResponse, stream: web.StreamResponse, exchange: Exchange
) -> None:
    async for chunk in answer.content.iter_any():
        await _write(request, stream, exchange.feed(chunk))
    await _write(request, stream, await _whole(exchange.end_stream))


async def _write(request: web.Request, stream: web.StreamResponse, data: bytes) -> None:
    if data:
        await stream.prepare(request)
        await stream.write(data)


async def _failed(
    request: web.Request, stream: web.StreamResponse, exchange: Exchange, error: Exception
) -> web.StreamResponse:
    content = await _whole(exchange.abort, _failure(error))
    if not stream.prepared:
        return web.Response(status=502, body=content, content_type="application/json")
    await stream.write(content)
    return stream


def _cut(request: web.Request) -> None:
    """A body that broke off must not look complete."""
    if request.transport:
        request.transport.close()


def _failure(error: Exception) -> str:
    """Without the URL, whose query may hold a key."""
    detail = f": {error}" if isinstance(error, aiohttp.ClientConnectorError) else f" ({type(error).__name__})"
    return f"the connection to the upstream failed{detail}"


def _error(dialect: Dialect, status: int, message: str) -> web.Response:
    return web.json_response(dialect.error(status, message), status=status)


@lru_cache(maxsize=16)
def _proxy_for(scheme: str, host: str) -> str | None:
    """HTTPS_PROXY and its kin. aiohttp's `trust_env` would also read .netrc, and override the client's credentials."""
    return None if host in ("localhost", "127.0.0.1", "::1") or proxy_bypass(host) else getproxies().get(scheme)
