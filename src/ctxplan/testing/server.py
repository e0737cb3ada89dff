"""The emulator behind a real socket."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from threading import Event, Thread

from aiohttp import web

from .records import Chunks, Response

Handler = Callable[[str, Mapping[str, str], bytes], Response]


@contextmanager
def serve(handle: Handler, port: int) -> Iterator[str]:
    """Serve from a thread. An exception in the script, such as a failed assertion, is raised again on leaving."""
    errors: list[BaseException] = []
    loop = asyncio.new_event_loop()
    thread = Thread(target=loop.run_forever, name="ctxplan-emulator", daemon=True)
    thread.start()
    try:
        runner = asyncio.run_coroutine_threadsafe(_start(handle, port, errors), loop).result()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
        if errors:
            raise errors[0]


async def _start(handle: Handler, port: int, errors: list[BaseException]) -> web.AppRunner:
    async def answer(request: web.Request) -> web.StreamResponse:
        if request.headers.get("upgrade", "").lower() == "websocket":
            return web.Response(status=426)
        headers = {name: ", ".join(request.headers.getall(name)) for name in request.headers}
        # In a thread, because a script may block.
        work = asyncio.create_task(asyncio.to_thread(handle, request.raw_path, headers, await request.read()))
        try:
            await asyncio.wait([work])
        except asyncio.CancelledError:
            work.add_done_callback(lambda done: done.result().chunks.close())
            raise
        if error := work.exception():
            errors.append(error)
            return web.Response(status=500, text=f"The script raised {error!r}", headers={"x-should-retry": "false"})
        return await _send(request, work.result())

    app = web.Application(client_max_size=2**30)
    app.router.add_route("*", "/{path:.*}", answer)
    runner = web.AppRunner(app, handler_cancellation=True, auto_decompress=False, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    return runner


async def _send(request: web.Request, response: Response) -> web.StreamResponse:
    stream = web.StreamResponse(status=response.status, headers=response.headers)
    try:
        with suppress(ConnectionError):  # the client has left
            await stream.prepare(request)
            await _write(request, stream, response.chunks)
            response.chunks.finish()
    finally:
        response.chunks.close()
    return stream


async def _write(request: web.Request, stream: web.StreamResponse, chunks: Chunks) -> None:
    for frame in chunks.frames:
        if isinstance(frame, bytes):
            await stream.write(frame)
        elif isinstance(frame, Event):
            while not frame.is_set():  # polled, so that a disconnect can cancel the wait
                await asyncio.sleep(0.005)
        elif request.transport:
            request.transport.close()
