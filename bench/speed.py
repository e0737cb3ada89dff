"""The wait that a proxy adds, beside the fastest rival's: python -m bench.speed CORPUS [--every N]"""

import argparse
import json
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median, quantiles
from threading import Thread

from bench.page import table
from bench.proxies import CLIFF, CTXPLAN, Proxy, enter_sandbox, running
from bench.suites import CLAUDE, SUITES, Runs, build, conversations
from bench.wire import HEADERS, Agent, connect

from ctxplan.testing import Emulator, Turn
from ctxplan.testing.records import Response

PROXIES = {"ctxplan": CTXPLAN, "CliffCompaction": CLIFF}
SIZES = {"under 100 kB": 0, "100-400 kB": 100_000, "over 400 kB": 400_000}
THINKING = 0.02  # seconds between two calls, in which a proxy can finish its books
BETWEEN_EVENTS = 0.003  # seconds
STARTS = 5


class _TimedEmulator(Emulator):
    seconds = 0.0

    def handle(self, path: str, headers: Mapping[str, str], body: bytes) -> Response:
        started = time.perf_counter()
        response = super().handle(path, headers, body)
        self.seconds = time.perf_counter() - started
        return response


@contextmanager
def _entrance(proxy: Proxy | None, upstream: str) -> Iterator[str]:
    with ExitStack() as stack:
        yield stack.enter_context(running(proxy, upstream))[0] if proxy else upstream


def added_waits(sample: Sequence[Runs]) -> dict[tuple[str, str], list[float]]:
    """By size and proxy. Each call goes direct and through each proxy in turn, so that all suffer the same noise."""
    waits, suite = defaultdict(list), SUITES["single"]
    emulators = {proxy: _TimedEmulator() for proxy in (None, *PROXIES.values())}
    with ExitStack() as stack:
        urls = {
            proxy: stack.enter_context(_entrance(proxy, stack.enter_context(emulator.serve())))
            for proxy, emulator in emulators.items()
        }
        for transcript in (build(runs, suite) for runs in sample):
            agents = {
                proxy: Agent(stack.enter_context(closing(connect(url))), emulators[proxy], transcript, suite)
                for proxy, url in urls.items()
            }
            for number in range(len(transcript.nodes) // 2):
                spent = {proxy: _outside_the_model(agent, emulators[proxy], number) for proxy, agent in agents.items()}
                size = list(SIZES)[bisect(list(SIZES.values()), agents[None].sent) - 1]
                for name, proxy in PROXIES.items():
                    waits[size, name].append(spent[proxy] - spent[None])
    return waits


def _outside_the_model(agent: Agent, emulator: _TimedEmulator, number: int) -> float:
    if not agent.call(number):
        raise SystemExit("bench: a call was rejected, so its wait means nothing")
    time.sleep(THINKING)
    return agent.seconds - emulator.seconds


class _Dripping(BaseHTTPRequestHandler):
    """Streams the emulator's events slowly. Each `STAMP` in the text becomes the time at which it is sent."""

    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        response = Emulator([Turn("STAMP " * 2000)]).handle(self.path, dict(self.headers), body)
        self.send_response_only(response.status)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for event in response.chunks:
            time.sleep(BETWEEN_EVENTS)
            self.wfile.write(event.replace(b"STAMP", b"<%d>" % time.monotonic_ns(), 1))


def event_delays(proxy: Proxy | None) -> list[float]:
    request = {"model": CLAUDE, "max_tokens": 8192, "stream": True, "messages": [{"role": "user", "content": "Hi."}]}
    request["tools"] = [{"name": "read", "input_schema": {"type": "object"}}]  # so that the stream must be watched
    with ThreadingHTTPServer(("127.0.0.1", 0), _Dripping) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        with _entrance(proxy, f"http://127.0.0.1:{server.server_port}") as url, closing(connect(url)) as connection:
            connection.request("POST", "/v1/messages", json.dumps(request), HEADERS)
            arrivals = [(time.monotonic_ns(), line) for line in connection.getresponse() if b"<" in line]
        server.shutdown()
    return [(now - int(line.partition(b"<")[2].partition(b">")[0])) / 1e9 for now, line in arrivals]


def start_time(proxy: Proxy) -> float:
    with Emulator().serve() as upstream, running(proxy, upstream) as (_, seconds):
        return seconds


def _rows(sample: Sequence[Runs]) -> Iterator[list[str]]:
    waits = added_waits(sample)
    for size in SIZES:
        if (calls := len(waits[size, "ctxplan"])) > 1:
            figures = ((median(each), quantiles(each, n=20)[-1]) for each in (waits[size, name] for name in PROXIES))
            yield [f"A request of {size} ({calls:,} calls)", *(f"{1e3 * a:.1f} ({1e3 * b:.1f})" for a, b in figures)]
    direct = median(event_delays(None))
    yield ["A streamed event", *(f"{1e3 * (median(event_delays(each)) - direct):.2f}" for each in PROXIES.values())]
    starts = zip(*([start_time(proxy) for proxy in PROXIES.values()] for _ in range(STARTS)), strict=True)
    yield ["Starting, until it listens", *(f"{1e3 * median(each):.0f}" for each in starts)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--every", type=int, default=6, help="use only every Nth conversation")
    options = parser.parse_args()
    enter_sandbox(PROXIES.values())
    sample = conversations(options.corpus, SUITES["single"])[:: options.every]
    print(table(("Added milliseconds: median (p95)", *PROXIES), _rows(sample)))


if __name__ == "__main__":
    main()
