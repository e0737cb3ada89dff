"""Carries a request to the upstream, and its answer back as it arrives."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import TypeVar, TypeVarTuple

import aiohttp
from aiohttp import web

from ctxplan.core.request import Message
from ctxplan.exchange import Exchange
from ctxplan.proxy import upstream
from ctxplan.proxy.turns import in_turns

CALL_HEADER = "x-ctxplan-call"
T = TypeVar("T")
Ts = TypeVarTuple("Ts")


@dataclass(frozen=True)
class Carrier:
    session: aiohttp.ClientSession
    base: str | None
    is_quiet: Callable[[], bool]
    """Whether the engine can work on the event loop, holding up nobody. That spares the waits for a thread."""
    is_crowded: Callable[[], bool]
    """Whether a large request is in flight beside others, which a thread would hold up."""

    async def run(self, step: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """A step of an exchange. If the client leaves, it ends before the next one can begin."""
        if self.is_quiet():
            return step(*arguments)
        work = self._in_thread(step, *arguments)
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            await work
            raise

    def start(self, work: Callable[[], None]) -> None:
        """Work that nobody waits for."""
        if self.is_quiet():
            work()
        else:
            self._in_thread(work)

    def _in_thread(self, step: Callable[[*Ts], T], *arguments: *Ts) -> asyncio.Future[T]:
        loop, work = asyncio.get_running_loop(), partial(step, *arguments)
        return loop.run_in_executor(None, partial(in_turns, loop, work) if self.is_crowded() else work)

    def _send(
        self, method: str, message: Message, then: Callable[[], None] | None = None
    ) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        url = upstream.target(upstream.base_url(self.base, message.path, message.headers), message.path)
        headers, proxy = upstream.sendable(message.headers), upstream.proxy_for(url.scheme, url.host or "")
        data = self._followed_by(message.body, then) if then else message.body or None
        headers |= {"content-length": str(len(message.body))} if then else {}
        return self.session.request(method, url, headers=headers, data=data, allow_redirects=False, proxy=proxy)

    async def _followed_by(self, body: bytes, work: Callable[[], None]) -> AsyncIterator[bytes]:
        yield body
        asyncio.get_running_loop().call_soon(self.start, work)

    @asynccontextmanager
    async def _ask(self, exchange: Exchange) -> AsyncIterator[aiohttp.ClientResponse]:
        """Whatever the exchange has yet to write is written while the model works."""
        async with self._send("POST", exchange.outgoing, exchange.catch_up if exchange.behind else None) as answer:
            if exchange.behind:
                await self.run(exchange.catch_up)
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

    async def converse(self, request: web.Request, exchange: Exchange) -> web.StreamResponse:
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
                        await self._relay(request, answer, stream, exchange)
                        continue
                    content = await self.run(exchange.receive, answer.status, await answer.read())
                if exchange.done and not stream.prepared:
                    return web.Response(status=answer.status, headers=headers, body=content)
                await _write(request, stream, content if exchange.done else b"")
        except (asyncio.CancelledError, ConnectionResetError) as error:
            # Leaving the `async with` above has closed the upstream connection, which stops the model.
            if isinstance(error, asyncio.CancelledError) or request.transport is None or request.transport.is_closing():
                await self.run(exchange.abort, "the client left")
                raise
            return await self._failed(stream, exchange, error)
        except (aiohttp.ClientError, TimeoutError) as error:
            return await self._failed(stream, exchange, error)
        return stream

    async def _relay(
        self,
        request: web.Request,
        answer: aiohttp.ClientResponse,
        stream: web.StreamResponse,
        exchange: Exchange,
    ) -> None:
        try:
            async for chunk in answer.content.iter_any():
                await _write(request, stream, exchange.feed(chunk))
        except (aiohttp.ClientError, TimeoutError):
            if not exchange.complete:
                raise
        await _write(request, stream, await self.run(exchange.end_stream))

    async def _failed(self, stream: web.StreamResponse, exchange: Exchange, error: Exception) -> web.StreamResponse:
        content = await self.run(exchange.abort, failure(error))
        if not stream.prepared:
            return web.Response(status=502, body=content, content_type="application/json")
        await stream.write(content)
        return stream


async def _write(request: web.Request, stream: web.StreamResponse, data: bytes) -> None:
    if data:
        await stream.prepare(request)
        await stream.write(data)


def failure(error: Exception) -> str:
    """Without the URL, whose query may hold a key."""
    if isinstance(error, aiohttp.SocketTimeoutError):
        return "the upstream stalled for longer than limits.silence_seconds"
    detail = f": {error}" if isinstance(error, aiohttp.ClientConnectorError) else f" ({type(error).__name__})"
    return f"the connection to the upstream failed{detail}"
