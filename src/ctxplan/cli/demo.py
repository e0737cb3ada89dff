"""`ctxplan demo`."""

import sys
from contextlib import closing
from pathlib import Path
from tempfile import mkdtemp

import typer

app = typer.Typer()


@app.command()
def demo() -> None:
    """Watch ctxplan work on a scripted agent's run. It needs no key and no network."""
    from ctxplan.demo.run import run
    from ctxplan.demo.story import INTRODUCTION, story
    from ctxplan.reports.terminal import TREE, show
    from ctxplan.store import Database, Store

    typer.echo(f"{INTRODUCTION}\n")
    store = Path(mkdtemp(prefix="ctxplan-demo-")) / "store.db"
    proxied, direct = run(store), run(None)
    with closing(Database(str(store))) as database:
        calls = Store(database).calls(sys.maxsize)
    show(story(calls, proxied, direct, store), TREE | {r"(?m)^(Reduction|Restore|Epoch|The bill)\b": "bold"})
