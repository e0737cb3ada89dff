"""Everything that a user can set."""

from enum import StrEnum
from typing import Annotated, Any

from msgspec import Meta, Struct

Share = Annotated[float, Meta(gt=0, le=1)]


class Mode(StrEnum):
    OFF = "off"
    CONSERVATIVE = "conservative"
    BALANCED = "balanced"
    AGGRESSIVE = "aggressive"


class Protect(Struct, frozen=True, forbid_unknown_fields=True):
    """Results that are never reduced or evicted. Both lists hold shell-style patterns."""

    tools: tuple[str, ...] = ()
    paths: tuple[str, ...] = ()


class Thresholds(Struct, frozen=True, forbid_unknown_fields=True):
    """Shares of the window at which each tier starts, and down to which it works."""

    low_water: Share = 0.50
    trim_schemas: Share = 0.60
    compact_history: Share = 0.75
    aggressive_prune: Share = 0.90

    def __post_init__(self) -> None:
        if not self.low_water < self.trim_schemas <= self.compact_history <= self.aggressive_prune:
            raise ValueError("Expected low_water < trim_schemas <= compact_history <= aggressive_prune")


class RestoreLimits(Struct, frozen=True, forbid_unknown_fields=True):
    max_rounds: Annotated[int, Meta(ge=1)] = 6
    page_chars: Annotated[int, Meta(ge=500)] = 24_000


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    mode: Mode = Mode.BALANCED
    port: Annotated[int, Meta(ge=0, le=65_535)] = 8787
    upstream: str | None = None
    store: str | None = None
    body_limit: Annotated[int, Meta(gt=0)] = 32_000_000
    """The most bytes that the upstream takes in one request."""
    protect: Protect = Protect()
    pressure: Thresholds = Thresholds()
    restore: RestoreLimits = RestoreLimits()
    models: dict[str, dict[str, Any]] = {}
    """Fields of `Profile` to override, by a shell-style pattern for the model's name."""
