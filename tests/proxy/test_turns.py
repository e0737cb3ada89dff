"""A thread that works on a large request takes turns with the event loop."""

import asyncio
import sys

import pytest

from ctxplan.core.settings import Limits
from ctxplan.proxy.limits import Load
from ctxplan.proxy.turns import in_turns


def test_the_loop_runs_though_the_thread_never_yields_by_itself():
    async def main():
        loop, ticks = asyncio.get_running_loop(), []

        def spin():
            loop.call_soon_threadsafe(loop.call_later, 0.001, ticks.append, True)
            return any(ticks for _ in range(50_000_000))

        return await asyncio.to_thread(in_turns, loop, spin)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        assert asyncio.run(main())
    finally:
        sys.setswitchinterval(interval)


def test_a_step_that_raises_leaves_its_thread_as_it_was():
    before = sys.getprofile()
    with asyncio.Runner() as runner, pytest.raises(ZeroDivisionError):
        in_turns(runner.get_loop(), lambda: 1 / 0)
    assert sys.getprofile() is before


@pytest.mark.parametrize(("chunks", "crowded"), [(1, False), (5, True)])
def test_turns_are_taken_only_while_a_large_request_has_company(chunks, crowded):
    class Request:
        content_length, headers = None, {}
        content = property(lambda self: self)

        async def iter_any(self):
            for _ in range(chunks):
                yield bytes(2**20)

    load = Load(Limits())
    with load.admit() as ticket:
        assert len(asyncio.run(load.read(Request(), ticket))) == chunks * 2**20 and not load.is_crowded
        with load.admit():
            assert load.is_crowded == crowded
    with load.admit(), load.admit():
        assert not load.is_crowded
