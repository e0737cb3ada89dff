"""Ways for support.agent to reach the emulator through the library: a prepared call, or an official SDK."""

import asyncio
import json
import ssl
from contextlib import ExitStack
from functools import cache

import anthropic
import httpx2
import openai
from google import genai

import ctxplan
from ctxplan.store import Database, Store
from ctxplan.testing import Clock, Emulator
from ctxplan.testing.script import play
from support.agent import Agent
from support.protocols import MESSAGES

HELLO = {"model": MESSAGES.model, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello."}]}


class Desk:
    """An emulator, and planners that share one store."""

    def __init__(self, folder):
        self.location = str(folder / "store.db")
        self.clock = Clock()
        self.emulator = Emulator(clock=self.clock)
        self.stack = ExitStack()
        self.may_reject = False
        self._url = self._store = None

    def planner(self, *sources, **options):
        return self.stack.enter_context(ctxplan.Planner(sources, store=self.location, clock=self.clock, **options))

    def script(self, *steps):
        self.emulator.model = play(steps)

    def agent(self, session, protocol, **options):
        return Agent(Prepared(self.emulator, session, protocol), protocol, **{"model": protocol.model} | options)

    @property
    def url(self):
        self._url = self._url or self.stack.enter_context(self.emulator.serve())
        return self._url

    @property
    def store(self):
        if self._store is None:
            self._store = Store(Database(self.location), "default")
            self.stack.callback(self._store.database.close)
        return self._store

    @property
    def prompts(self):
        return [call.prompt for call in self.emulator.calls]

    @property
    def traces(self):
        return [call.trace for call in self.store.calls(1000)]


class Prepared:
    def __init__(self, emulator, session, protocol):
        self.emulator, self.session, self.protocol = emulator, session, protocol

    def send(self, path, body, headers=None, conversation=None):
        request = {"model": path.rpartition("/")[2].partition(":")[0]} | json.loads(body)
        call = self.session.prepare(request, self.protocol.name)
        while not call.done:
            response = self.emulator.handle(call.path, call.headers, json.dumps(call.body).encode())
            reply = call.receive(response.read(), response.status)
        return response.status, json.dumps(reply).encode()


@cache
def tls():
    """Loading certificates would take most of a test's time."""
    return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def sdk_client(name, url, is_async=False, **options):
    if name == "gemini":
        given = {"verify": tls(), "ssl": tls()}
        seams = {"base_url": url, "client_args": {"verify": tls()}, "async_client_args": given}
        return genai.Client(api_key="dummy", http_options=seams)
    options.setdefault("http_client", (httpx2.AsyncClient if is_async else httpx2.Client)(verify=tls()))
    if name == "anthropic":
        return (anthropic.AsyncAnthropic if is_async else anthropic.Anthropic)(base_url=url, api_key="dummy", **options)
    return (openai.AsyncOpenAI if is_async else openai.OpenAI)(base_url=f"{url}/v1", api_key="dummy", **options)


def wrapped(desk, name="anthropic", is_async=False, **options):
    return ctxplan.wrap(sdk_client(name, desk.url, is_async, **options), store=desk.location, clock=desk.clock)


class ThroughSdk:
    """Sends each request by the SDK's typed method, and gives back what the SDK parsed."""

    def __init__(self, client, protocol, runner: asyncio.Runner | None = None):
        self.client, self.name, self.runner = client, protocol.name, runner

    def send(self, path, body, headers=None, conversation=None):
        request = json.loads(body)
        streams = request.get("stream") or "stream" in path
        reply = self._gemini(path, request, streams) if self.name == "gemini" else self._resource().create(**request)
        if self.runner:
            reply = self.runner.run(_awaited(reply, streams))
        if streams:
            return 200, b"".join(b"data: " + _json(event) + b"\n\n" for event in reply)
        return 200, _json(reply)

    def _resource(self):
        if self.name == "anthropic":
            return self.client.messages
        return self.client.chat.completions if self.name == "chat" else self.client.responses

    def _gemini(self, path, request, streams):
        models = (self.client.aio if self.runner else self.client).models
        contents = [genai.types.Content.model_validate_json(json.dumps(each)) for each in request["contents"]]
        config = {"system_instruction": request["systemInstruction"], "tools": request.get("tools")}
        method = models.generate_content_stream if streams else models.generate_content
        return method(model=path.rpartition("/")[2].partition(":")[0], contents=contents, config=config)


async def _awaited(reply, streams):
    return [event async for event in await reply] if streams else await reply


def _json(model):
    is_google = isinstance(model, genai.types.GenerateContentResponse)
    return model.model_dump_json(by_alias=True, exclude_unset=True, exclude_none=is_google, warnings=False).encode()
