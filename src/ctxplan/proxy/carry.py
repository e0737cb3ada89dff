"""Carries a request to the upstream, and its answer back as it arrives."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from typing import TypeVarTuple

import aiohttp
from aiohttp import web

from ctxplan.core.request import Message
from ctxplan.exchange import Exchange
from ctxplan.proxy import upstream
from ctxplan.shadow import Shadow

CALL_HEADER = "x-ctxplan-call"
_SENDING = 0.001  # seconds in which a request leaves, before a thread competes with that
Ts = TypeVarTuple("Ts")


@dataclass(frozen=True)
class Carrier:
    session: aiohttp.ClientSession
    base: str | None

    def _send(self, method: str, message: Message) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        url = upstream.target(upstream.base_url(self.base, message.path, message.headers), message.path)
        headers, proxy = upstream.sendable(message.headers), upstream.proxy_for(url.scheme, url.host or "")
        return self.session.request(
            method, url, headers=headers, data=message.body or None, allow_redirects=False, proxy=proxy
        )

    @asynccontextmanager
    async def _ask(self, exchange: Exchange | Shadow) -> AsyncIterator[aiohttp.ClientResponse]:
        """Whatever the exchange has yet to write is written while the model works."""
        if exchange.behind:
            loop = asyncio.get_running_loop()
            loop.call_later(_SENDING, loop.run_in_executor, None, exchange.catch_up)
        async with self._send("POST", exchange.outgoing) as answer:
            if exchange.behind:
                await asyncio.to_thread(exchange.catch_up)
            yield answer

    async def pass_on(self, request: web.Request, message: Message) -> web.StreamResponse:
        async with self._send(request.method, message) as answer:
            response = web.StreamResponse(status=answer.status, headers=upstream.response_headers(answer.headers))
            await response.prepare(request)
            try:
                async for chunk in answer.content.iter_any():
                    await response.write(chunk)
            except aiohttp.ClientError:
                if request.transport:  # a body that broke off must not look complete
                    request.transport.close()
            return response

    async def converse(self, request: web.Request, exchange: Exchange | Shadow) -> web.StreamResponse:
        stream = web.StreamResponse()
        try:
            while not exchange.done:
                async with self._ask(exchange) as answer:
                    headers = upstream.response_headers(answer.headers)
                    if exchange.call_id:
                        headers[CALL_HEADER] = str(exchange.call_id)
                    if answer.status == 200 and answer.content_type == "text/event-stream":
                        if not stream.prepared:
                            stream = web.StreamResponse(headers=headers)
                        await _relay(request, answer, stream, exchange)
                        continue
                    content = await _receive(exchange, answer.status, await answer.read())
                if exchange.done and not stream.prepared:
                    return web.Response(status=answer.status, headers=headers, body=content)
                await _write(request, stream, content if exchange.done else b"")
        except (asyncio.CancelledError, ConnectionResetError) as error:
            # Leaving the `async with` above has closed the upstream connection, which stops the model.
            if isinstance(error, asyncio.CancelledError) or request.transport is None or request.transport.is_closing():
                await _whole(exchange.abort, "the client left")
                raise
            return await _failed(stream, exchange, error)
        except (aiohttp.ClientError, TimeoutError) as error:
            return await _failed(stream, exchange, error)
        return stream


async def _whole(step: Callable[[*Ts], bytes], *arguments: *Ts) -> bytes:
    """Run a step of an exchange in a thread. If the client leaves, it ends before the next one can begin."""
    work = asyncio.get_running_loop().run_in_executor(None, step, *arguments)
    try:
        return await asyncio.shield(work)
    except asyncio.CancelledError:
        await work
        raise


async def _receive(exchange: Exchange | Shadow, status: int, content: bytes) -> bytes:
    quick = exchange.is_quick(status, content)
    return exchange.receive(status, content) if quick else await _whole(exchange.receive, status, content)


async def _relay(
    request: web.Request, answer: aiohttp.ClientResponse, stream: web.StreamResponse, exchange: Exchange | Shadow
) -> None:
    async for chunk in answer.content.iter_any():
        await _write(request, stream, exchange.feed(chunk))
    await _write(request, stream, await _whole(exchange.end_stream))


async def _write(request: web.Request, stream: web.StreamResponse, data: bytes) -> None:
    if data:
        await stream.prepare(request)
        await stream.write(data)


async def _failed(stream: web.StreamResponse, exchange: Exchange | Shadow, error: Exception) -> web.StreamResponse:
    content = await _whole(exchange.abort, failure(error))
    if not stream.prepared:
        return web.Response(status=502, body=content, content_type="application/json")
    await stream.write(content)
    return stream


def failure(error: Exception) -> str:
    """Without the URL, whose query may hold a key."""
    if isinstance(error, aiohttp.SocketTimeoutError):
        return "the upstream stalled for longer than limits.silence_seconds"
    detail = f": {error}" if isinstance(error, aiohttp.ClientConnectorError) else f" ({type(error).__name__})"
    return f"the connection to the upstream failed{detail}"
