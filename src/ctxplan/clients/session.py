"""`ctxplan run`: start the proxies, route the command, wait for it and sum up."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ctxplan.clients import route
from ctxplan.clients.launch import Launch
from ctxplan.clients.process import run_command
from ctxplan.clients.proxies import Router, listener
from ctxplan.clients.summary import Tally
from ctxplan.config import store_location
from ctxplan.core.settings import Settings
from ctxplan.store import Call, Database, Store

NOT_FOUND, NOT_RUNNABLE = 127, 126  # as in a shell


def run(command: Sequence[str], settings: Settings, forced: bool, explain: str, say: Callable[[str], None]) -> int:
    """`explain` is the command that shows this store's calls. Returns the exit code, or minus a signal."""
    if not (shutil.which(command[0]) or (os.sep in command[0] and Path(command[0]).exists())):
        say(f"ctxplan: {command[0]}: command not found")
        return NOT_FOUND
    tally = Tally()
    with ExitStack() as stack:
        store = _Tallied(stack.enter_context(closing(Database(store_location(settings)))), tally)
        stack.enter_context(_logging_to(tally))
        router = Router(settings, forced, listener(stack, store, settings))
        scratch = Path(stack.enter_context(TemporaryDirectory(prefix="ctxplan-")))
        launch = Launch(list(command), dict(os.environ), Path.cwd(), scratch, router)
        route(launch)
        launch.notes += [f"{url} is ctxplan already, so calls go straight to it" for url in sorted(router.served)]
        for note in launch.notes:
            say(f"ctxplan: {note}.")
        try:
            code = run_command([launch.executable, *launch.program[1:], *launch.arguments], launch.environ)
        except OSError as error:
            say(f"ctxplan: {command[0]}: {error.strerror}")
            return NOT_RUNNABLE
    if tally.calls or not launch.notes:
        say(tally.summary(explain))
    return code


class _Tallied(Store):
    """Other runs may share the database, so this one counts its own calls as they finish."""

    def __init__(self, database: Database, tally: Tally) -> None:
        super().__init__(database)
        self._tally = tally

    def finish(self, call: Call, *rest: Any, **named: Any) -> None:
        self._tally.add(call)
        super().finish(call, *rest, **named)


@contextmanager
def _logging_to(tally: Tally) -> Iterator[None]:
    """The command owns the terminal, so warnings wait for the summary."""

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            cause = f" ({record.exc_info[1]!r})" if record.exc_info else ""
            tally.warnings[record.getMessage() + cause] += 1

    logging.root.addHandler(handler := Handler(logging.WARNING))
    try:
        yield
    finally:
        logging.root.removeHandler(handler)
