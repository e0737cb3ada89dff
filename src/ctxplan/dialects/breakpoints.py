"""OpenAI's explicit cache breakpoints, on a content part in Chat or Responses."""

from ctxplan.core.blocks import Json

FIELD = "prompt_cache_breakpoint"
LIFETIME = 1800


def lifetime(part: Json) -> int:
    return LIFETIME if part.get(FIELD) else 0


def marked(part: Json, seconds: int) -> Json:
    """The part with a breakpoint, or for 0 seconds without. The lifetime itself is the whole request's."""
    if bool(seconds) == bool(part.get(FIELD)):
        return part
    return part | {FIELD: {"mode": "explicit"}} if seconds else {k: v for k, v in part.items() if k != FIELD}
