"""The library's benchmark: `python -m bench.library speed`, or `ablations`.

The ablations run a scripted agent on the emulator, because recorded runs have no sources.
"""

import argparse
import asyncio
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import ctxplan
from ctxplan.testing import Clock, Emulator, ToolCall, Turn

MODEL = "claude-sonnet-4-6"
CALLS = 60
RULES = "".join(
    f"Rule {n}: read before you edit, run the tests afterwards, and say what changed.\n" for n in range(150)
)
TOOLS = [{"name": "read", "description": "Read a file.", "input_schema": {"type": "object"}}]
IMPORTS = {
    "import openai": "import openai",
    "import ctxplan": "import ctxplan",
    "import ctxplan, and load the library": "from ctxplan import Planner, wrap",
}
COLUMNS = {
    "measure": ("Measure", "{}"),
    "ablation": ("Ablation", "{}"),
    "variant": ("Variant", "{}"),
    "ms": ("Median", "{:,.1f} ms"),
    "bill": ("Bill", "${:.2f}"),
    "relative": ("Against its group's first row", "{:.3f}×"),
    "input_tokens": ("Input tokens", "{:,}"),
    "cache_read_share": ("Read from the cache", "{:.1%}"),
}
Row = dict[str, Any]
Request = dict[str, Any]


@contextmanager
def scratch(sources: list[ctxplan.Source], clock: Callable[[], float] = time.time) -> Iterator[ctxplan.Planner]:
    with tempfile.TemporaryDirectory() as folder:
        (config := Path(folder, "config.toml")).touch()
        with ctxplan.Planner(sources, store=Path(folder, "store.db"), config=config, clock=clock) as planner:
            yield planner


def first_request() -> Request:
    return {"model": MODEL, "max_tokens": 1000, "tools": TOOLS, "messages": [{"role": "user", "content": "Fix it."}]}


def speed(repeats: int = 15) -> list[Row]:
    """Medians in milliseconds. The rows of a group take turns, so that they suffer the same noise."""
    rows = []
    for kind, fetch in (("plain", _sleeps), ("async", _awaits)):
        with scratch(_copies(fetch, 1)) as one, scratch(_copies(fetch, 8)) as eight:
            times = [(_prepare_ms(one), _prepare_ms(eight)) for _ in range(repeats + 1)][1:]
        rows += _relative([f"one {kind} source of 100 ms", f"eight {kind} sources"], times)
    return rows + _relative(list(IMPORTS), [tuple(map(_import_ms, IMPORTS.values())) for _ in range(repeats)])


def _sleeps() -> str:
    time.sleep(0.1)
    return "A passage."


async def _awaits() -> str:
    await asyncio.sleep(0.1)
    return "A passage."


def _copies(fetch: Callable[[], Any], count: int) -> list[ctxplan.Source]:
    return [ctxplan.Source(fetch, id=f"source{n}", required=True) for n in range(count)]


def _prepare_ms(planner: ctxplan.Planner) -> float:
    started = time.perf_counter()
    planner.session().prepare(first_request(), "anthropic")
    return (time.perf_counter() - started) * 1000


def _import_ms(statement: str) -> float:
    code = f"import time; started = time.perf_counter(); {statement}; print(time.perf_counter() - started)"
    return float(subprocess.check_output([sys.executable, "-c", code])) * 1000


def _relative(names: list[str], times: list[Any]) -> list[Row]:
    medians = [median(column) for column in zip(*times, strict=True)]
    pairs = zip(names, medians, strict=True)
    return [{"measure": name, "ms": round(ms, 1), "relative": round(ms / medians[0], 3)} for name, ms in pairs]


def ablations() -> list[Row]:
    """`relative` is the bill against the first row of its ablation, which is the library's default."""
    groups = {
        "latches": {
            "latched": _profile(every=1, latched=True),
            "re-evaluated, never changes": _profile(every=CALLS, latched=False),
            "re-evaluated, changes every 10 calls": _profile(every=10, latched=False),
            "re-evaluated, changes every call": _profile(every=1, latched=False),
        },
        "emergent guards": {
            "guarded": _findings("guarded"),
            "appended to the history": _findings("history"),
            "appended to the system prompt": _findings("system"),
        },
    }
    return [
        {"ablation": name, "variant": variant, "relative": round(row["bill"] / next(iter(rows.values()))["bill"], 3)}
        | row
        for name, rows in groups.items()
        for variant, row in rows.items()
    ]


def _profile(every: int, latched: bool) -> Row:
    """A memory whose ranking drifts, though what it says stays true."""

    def memory(inputs: ctxplan.Inputs) -> list[str]:
        facts = [f"The user prefers option {n} when working on module {n * 7}." for n in range(40)]
        return random.Random(inputs.state["call"] // every).sample(facts, len(facts))

    def before(session: ctxplan.Session, request: Request, call: int) -> None:
        session.state["call"] = call
        if not latched:
            session.invalidate("memory")

    return _run([ctxplan.Source(memory, tier="session")], before)


def _findings(place: str) -> Row:
    """Three findings of about 100 tokens a call, drawn from a topic that moves on, so that about half are repeats."""
    draw = random.Random(0)

    def before(session: ctxplan.Session, request: Request, call: int) -> None:
        for number in (call * 3 // 2 + draw.randrange(6) for _ in range(3)):
            text = f"Finding {number}: " + f"handler {number} retries a failed write without its lock. " * 9
            if place == "guarded":
                session.add(text)
            elif place == "history":
                request["messages"].append({"role": "user", "content": text})
            else:
                request["system"] = f"{request.get('system', '')}{text}\n"

    return _run([], before)


def _run(sources: list[ctxplan.Source], before: Callable[[ctxplan.Session, Request, int], None]) -> Row:
    """An agent that reads a file of about 600 tokens on each call, ten seconds apart."""
    clock, request = Clock(), first_request()
    emulator = Emulator([Turn(calls=[ToolCall("read", {"path": f"part{n}.py"})]) for n in range(CALLS)], clock=clock)
    with scratch([ctxplan.Source(lambda: RULES, id="rules", kind="instruction"), *sources], clock) as planner:
        session = planner.session()
        for n in range(CALLS):
            before(session, request, n)
            call = session.prepare(request, "anthropic")
            response = emulator.handle(call.path, call.headers, json.dumps(call.body).encode())
            content = call.receive(response.read(), response.status)["content"]
            code = "".join(f"def part{n}_step{k}(value):\n    return value * {k} + {n}\n\n" for k in range(30))
            result = {"type": "tool_result", "tool_use_id": content[-1]["id"], "content": code}
            request["messages"] += [{"role": "assistant", "content": content}, {"role": "user", "content": [result]}]
            clock.advance(10)
    tokens, read = (sum(getattr(call.usage, name) for call in emulator.calls) for name in ("prompt", "cache_read"))
    return {"bill": round(emulator.bill, 4), "input_tokens": tokens, "cache_read_share": round(read / tokens, 3)}


def _table(rows: list[Row]) -> str:
    keys = [key for key in COLUMNS if key in rows[0]]
    cells = [[COLUMNS[key][1].format(row[key]) for key in keys] for row in rows]
    lines = [[COLUMNS[key][0] for key in keys], ["---"] * len(keys), *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["speed", "ablations"])
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    rows = speed() if arguments.what == "speed" else ablations()
    print(json.dumps(rows, indent=1) if arguments.json else _table(rows))


if __name__ == "__main__":
    main()
