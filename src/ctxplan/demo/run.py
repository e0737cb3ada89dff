"""Runs the script twice, once through the proxy and once direct, each on its own copy of the project."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from ctxplan.core.settings import Settings
from ctxplan.demo.agent import work
from ctxplan.demo.model import ScriptedModel
from ctxplan.demo.script import TASKS
from ctxplan.demo.workspace import Workspace
from ctxplan.engine import Engine
from ctxplan.proxy import serve_in_thread
from ctxplan.store import Database, Store
from ctxplan.testing import Emulator


@dataclass(frozen=True)
class Run:
    emulator: Emulator
    quoted: list[str]
    """The lines that the model had to find."""


def run(store: Path | None) -> Run:
    """Without a store, the agent talks straight to the emulator."""
    model = ScriptedModel(chain.from_iterable(TASKS.values()))
    emulator = Emulator(model)
    with TemporaryDirectory() as folder, emulator.serve() as upstream, _route(upstream, store) as url:
        work(url, Workspace(Path(folder) / "freight"), TASKS)
    return Run(emulator, model.quoted)


def _route(upstream: str, store: Path | None) -> AbstractContextManager[str]:
    return _proxy(upstream, store) if store else nullcontext(upstream)


@contextmanager
def _proxy(upstream: str, store: Path) -> Iterator[str]:
    """With the default settings, whatever the user's own are."""
    with closing(Database(str(store))) as database, serve_in_thread(Engine(Store(database), Settings(upstream=upstream))) as url:
        yield url
