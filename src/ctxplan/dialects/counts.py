"""Token counts, from whatever an upstream sends as its usage."""

_MOST = 10**12


def count(usage: object, *path: str) -> int:
    """0 where there is no sensible number. Some gateways write theirs as floats."""
    for key in path:
        usage = usage.get(key) if isinstance(usage, dict) else None
    return int(usage) if isinstance(usage, int | float) and 0 < usage < _MOST else 0
