"""Runs the proxy."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress

from aiohttp import web
from aiohttp.typedefs import Handler as NextHandler

from ctxplan.core.errors import SettingsError
from ctxplan.engine import Engine
from ctxplan.models import find_profile
from ctxplan.proxy.handler import Handler
from ctxplan.proxy.upstream import open_session

HOST = "127.0.0.1"
HEALTH_PATH = "/ctxplan/health"
MOST_BODY = 256 * 2**20


@asynccontextmanager
async def running(engine: Engine, port: int) -> AsyncIterator[str]:
    """Yields the proxy's URL. Leaving lets open streams finish."""

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"status": "ok", "mode": engine.settings.mode})

    async with open_session() as session:
        app = web.Application(client_max_size=MOST_BODY, middlewares=[_local_only])
        app.add_routes([web.get(HEALTH_PATH, health), web.route("*", "/{path:.*}", Handler(engine, session).__call__)])
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, auto_decompress=False, max_field_size=65_536
        )
        await runner.setup()
        try:
            yield await _listen(runner, port)
        finally:
            await runner.cleanup()


async def _listen(runner: web.AppRunner, port: int) -> str:
    try:
        await web.TCPSite(runner, HOST, port, backlog=1024).start()
    except OSError as error:
        raise SettingsError(f"cannot listen on port {port}: {error.strerror}") from error
    # The price list loads while the client starts, and not during its first call.
    asyncio.get_running_loop().run_in_executor(None, find_profile, "", {})
    return f"http://{HOST}:{runner.addresses[0][1]}"


@web.middleware
async def _local_only(request: web.Request, handler: NextHandler) -> web.StreamResponse:
    """A web page can point its own host name at loopback, and could then have a model read it the store."""
    if request.url.host not in (HOST, "localhost", "::1", "host.docker.internal"):
        raise web.HTTPForbidden(text="ctxplan answers only to localhost")
    return await handler(request)


def serve(engine: Engine, on_ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM."""

    async def main() -> None:
        stop = asyncio.Event()
        with suppress(NotImplementedError):  # Windows has no signal handlers, and Ctrl-C works there as it is
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
        async with running(engine, engine.settings.port) as url:
            on_ready(url)
            await stop.wait()

    asyncio.run(main())


@contextmanager
def serve_in_thread(engine: Engine, port: int = 0) -> Iterator[str]:
    """Yields the proxy's URL, by default on a free port."""
    loop, stack = asyncio.new_event_loop(), AsyncExitStack()
    thread = threading.Thread(target=loop.run_forever, name="ctxplan-proxy", daemon=True)
    thread.start()
    try:
        yield asyncio.run_coroutine_threadsafe(stack.enter_async_context(running(engine, port)), loop).result()
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        asyncio.run_coroutine_threadsafe(loop.shutdown_default_executor(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
