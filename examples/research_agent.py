"""A research agent with a memory and a search index, each a source with its own lifetime and budget."""

import re
import sqlite3
from typing import Any

from provider import MODEL, Script, connect, run

import ctxplan
from ctxplan.testing import ToolCall, Turn

PASSAGES = {
    "tides-1": "Spring tides come at new and full moon, when the sun and the moon pull along one line.",
    "tides-2": "Neap tides come at the quarter moons, and have the smallest range.",
    "tides-3": "A funnel-shaped bay amplifies a tide whose period is close to its own.",
    "waves-1": "Wind waves grow with the wind's speed, its duration and the fetch.",
}
SCRIPT: Script = [
    Turn(calls=[ToolCall("note", {"input": "The reader wants to go rock-pooling at the lowest water."})]),
    "Go at new or full moon, when spring tides uncover the most shore [tides-1].",
    "The quarter moons bring neap tides, which have the smallest range [tides-2].",
]

index = sqlite3.connect(":memory:", check_same_thread=False)  # a plain source runs in a thread of its own
index.execute("CREATE VIRTUAL TABLE passages USING fts5(id UNINDEXED, text)")
index.executemany("INSERT INTO passages VALUES (?, ?)", PASSAGES.items())


def instructions() -> str:
    return "Answer from the passages, and cite their ids. Note what you learn about the reader."


async def memory(inputs: ctxplan.Inputs) -> str:
    return f"{inputs.state['reader']} likes short answers, in metric units."


def passages(inputs: ctxplan.Inputs) -> list[str]:
    words = " OR ".join(f'"{word}"' for word in re.findall(r"\w{4,}", inputs.query)) or '""'
    rows = index.execute("SELECT id, text FROM passages WHERE passages MATCH ? ORDER BY rank LIMIT 20", [words])
    return [f"[{id}] {text}" for id, text in rows]


SOURCES = [
    ctxplan.Source(instructions, kind="instruction"),  # fetched once, for every session
    ctxplan.Source(memory, tier="session", authority="model inferred", max_tokens=500),  # once for each
    ctxplan.Source(passages, max_tokens=2000, deadline=2),  # for every call; the last hits are the first to go
]

with connect(SCRIPT) as (client, folder), ctxplan.Planner(SOURCES, store=folder / "store.db") as planner:
    session = planner.session(state={"reader": "This reader"})
    client = session.wrap(client)

    def note(text: str) -> str:
        """Keep a finding in view for the next few calls."""
        session.add(text)
        return "Noted."

    print(session.plan(MODEL), end="\n\n")
    messages: list[Any] = []
    for question in ("Which tides are best for rock-pooling?", "And when are neap tides?"):
        print(question, run(client, messages, question, {"note": note}), sep="\n", end="\n\n")
    print(session.explain())
