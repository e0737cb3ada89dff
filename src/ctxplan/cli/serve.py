"""`ctxplan serve`."""

import logging
from typing import Annotated

import typer

from ctxplan.cli.options import ConfigOption, ModeOption, StoreOption, UpstreamOption
from ctxplan.config import load_settings, store_location

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[
        int | None, typer.Option(help="The loopback port; 0 picks a free one.", show_default="8787")
    ] = None,
    upstream: UpstreamOption = None,
    store: StoreOption = None,
    mode: ModeOption = None,
    config: ConfigOption = None,
) -> None:
    """Run the proxy. Point an agent's base URL at it."""
    from ctxplan import proxy
    from ctxplan.engine import Engine
    from ctxplan.store import Database, Store

    settings = load_settings(config, port=port, upstream=upstream, store=store, mode=mode)
    logging.basicConfig(format="ctxplan: %(message)s")
    database = Database(store_location(settings))

    def announce(url: str) -> None:
        typer.echo(f"ctxplan is listening on {url} in {settings.mode} mode, with its store at {database.location}")
        typer.echo(f"  export ANTHROPIC_BASE_URL={url} OPENAI_BASE_URL={url}/v1")

    try:
        proxy.serve(Engine(Store(database), settings), announce)
    finally:
        database.close()
