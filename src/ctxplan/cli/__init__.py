"""The command line. Each command imports what it needs when it runs, so that every one starts quickly."""

import typer

from ctxplan.cli import admin, clients, demo, explain, replay, report, serve
from ctxplan.core.errors import CtxplanError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for module in (clients, serve, explain, report, replay, admin, demo):
    app.add_typer(module.app)


@app.callback()
def ctxplan() -> None:
    """A query planner for the context of long-running LLM agents."""


def main() -> None:
    try:
        app(prog_name="ctxplan")
    except CtxplanError as error:
        typer.echo(f"ctxplan: {error}", err=True)
        raise SystemExit(1) from None
