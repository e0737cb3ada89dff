"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ctxplan.core.settings import Mode

ConfigOption = Annotated[Path | None, Option("--config", help="A TOML settings file.", show_default=False)]
StoreOption = Annotated[
    str | None, Option("--store", metavar="PATH", help="The store's file.", show_default="in your data folder")
]
ModeOption = Annotated[Mode | None, Option("--mode", help="How much to remove.", show_default="balanced")]
UpstreamOption = Annotated[
    str | None,
    Option("--upstream", metavar="URL", help="Where requests go.", show_default="each protocol's public API"),
]
