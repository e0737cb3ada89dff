"""The commands that read the store: `explain`, `calls`, `restore` and `ledger`."""

import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ctxplan.cli.options import ConfigOption, StoreOption
from ctxplan.config import load_settings, store_location
from ctxplan.core.errors import CtxplanError, NotFoundError

if TYPE_CHECKING:
    from ctxplan.store import Store

app = typer.Typer()
_LARGEST = 2**63 - 1  # that a database takes


@contextmanager
def _existing_store(location: str | None, config: Path | None) -> Iterator["Store"]:
    """Opening a store would create it, and a mistyped path must not leave one behind."""
    from ctxplan.store import Database, Store

    location = store_location(load_settings(config, store=location))
    path = Path(location).expanduser()
    if not (path.is_file() and path.stat().st_size):
        raise NotFoundError(f"there is no store at {location}: name one with --store, or run `ctxplan serve` first")
    with closing(Database(location)) as database:
        yield Store(database)


@app.command()
def explain(
    call: Annotated[
        int | None, typer.Argument(help="A number from `ctxplan calls`.", show_default="the last call", max=_LARGEST)
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the whole record as JSON.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show the request before and after.")] = False,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Show what ctxplan did to a call, why, and what it cost."""
    from ctxplan.core.layout import Layout
    from ctxplan.reports import diff as diffs
    from ctxplan.reports import explain as trees
    from ctxplan.reports import export, terminal

    if as_json and diff:
        raise typer.BadParameter("give --json or --diff, not both")
    with _existing_store(store, config) as opened:
        found = opened.call(call)
        if as_json:
            typer.echo(export.call_json(found))
        elif diff:
            layout = opened.layout(found.layout).layout if found.layout else Layout()
            terminal.show(diffs.diff(trees.heading(found), found.trace, layout, opened.artifact), terminal.DIFF)
        else:
            terminal.show(trees.explain(found), terminal.TREE)


@app.command()
def calls(
    limit: Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, max=_LARGEST, help="How many.")] = 30,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """List the newest calls."""
    from ctxplan.reports import summary, terminal

    with _existing_store(store, config) as opened:
        found = opened.calls(limit)
    terminal.show(summary.list_calls(found) if found else "The store has no calls yet.", terminal.TABLE)


@app.command()
def restore(
    ref: Annotated[str | None, typer.Argument(help="A ref, which starts with ctx_.", show_default=False)] = None,
    lines: Annotated[str | None, typer.Option(metavar="FROM-TO", help="Only these lines, such as 10-80.")] = None,
    query: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="Only matching lines. Without a ref, of all that the last call had lost."),
    ] = None,
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Print an original that ctxplan removed from a prompt."""
    from ctxplan.execute import restore as tool
    from ctxplan.reports.text import clip, counted, visible

    if not (ref or query) or (lines and not ref):
        raise typer.BadParameter("give a ref, or --query alone")
    with _existing_store(store, config) as opened:
        if ref and opened.artifact(ref) is None:
            raise NotFoundError(f"the store {opened.database.location} has no ref {clip(ref, 40)}")
        lost = [] if ref else opened.layout(opened.call().layout).layout.refs
        page = tool.restore(tool.Wanted(ref, lines, query), opened.artifact, lost, page_chars=sys.maxsize)
    # A file or a pipe gets the exact bytes. A terminal would obey the escape codes among them.
    typer.echo((visible(page.text.replace("\r\n", "\n")) if sys.stdout.isatty() else page.text).encode(), nl=False)
    if page.attachments:
        typer.echo(f"ctxplan: not printed: {counted(len(page.attachments), 'attachment')}", err=True)


@app.command()
def ledger(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write, or - for standard output.", allow_dash=True)
    ] = Path("token-usage.jsonl"),
    store: StoreOption = None,
    config: ConfigOption = None,
) -> None:
    """Export usage and cost as JSON Lines, one row for each model call."""
    from ctxplan.reports.export import ledger_line
    from ctxplan.reports.text import counted

    with _existing_store(store, config) as opened:
        lines, store_file = map(ledger_line, opened.ledger()), Path(opened.database.location).expanduser()
        if output == Path("-"):
            sys.stdout.writelines(lines)
            return
        if output.exists() and store_file.exists() and output.samefile(store_file):
            raise CtxplanError(f"{output} is the store itself: name another --output")
        try:
            with output.open("w", encoding="ascii") as file:
                rows = sum(bool(file.write(line)) for line in lines)
        except OSError as error:
            raise CtxplanError(f"cannot write {output}: {error.strerror}") from error
    typer.echo(f"Wrote {counted(rows, 'row')} to {output}")
