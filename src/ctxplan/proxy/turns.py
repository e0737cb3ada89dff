"""Keeps the streams moving while a thread works on a large request.

Python's own time slices do not. The event loop gives up the interpreter's lock at each socket call, and the thread then
keeps it for a whole search, hash or parse. With 200 streams open, one pass of the loop would take seconds.
"""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import wait
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")
_TURN = 0.01
_PATIENCE = 0.1  # the thread may hold a lock that the loop needs


def in_turns(loop: asyncio.AbstractEventLoop, step: Callable[[], T]) -> T:
    """Run `step` in this thread, and pause after each turn until the loop has served what was waiting."""
    due = perf_counter() + _TURN

    def give_way(frame: object, event: str, argument: object) -> None:
        nonlocal due
        if perf_counter() > due:
            wait([asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop)], _PATIENCE)
            due = perf_counter() + _TURN

    # A profiler is called around every function, so neither the engine nor a plugin has to know about turns.
    before = sys.getprofile()
    sys.setprofile(give_way)
    try:
        return step()
    finally:
        sys.setprofile(before)
