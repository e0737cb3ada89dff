"""Protobuf's JSON accepts a field under two spellings, and a lone value in place of a list."""

import re
from functools import cache
from typing import Any

from ctxplan.core.blocks import Json


@cache
def _snake(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: f"_{letter[0].lower()}", name)


def spelling(holder: Json, name: str) -> str:
    """The key under which `holder` has the field, or should be given it."""
    return _snake(name) if holder.get(_snake(name)) is not None else name


def get(holder: Json | None, *path: str) -> Any:
    value: Any = holder
    for name in path:
        value = value.get(spelling(value, name)) if value else None
    return value


def repeated(holder: Json | None, name: str) -> list[Json]:
    value = get(holder, name) or []
    return [value] if isinstance(value, dict) else value
