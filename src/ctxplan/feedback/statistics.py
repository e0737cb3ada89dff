"""What each call teaches the next plan."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxplan.core import cache
from ctxplan.core.snapshot import Snapshot, Statistics, plausible_scale
from ctxplan.core.trace import ModelCall

SAMPLES = 64
_SCALE_WEIGHT = 0.2
_PAUSE_WEIGHT = 0.01


def learn(seen: Statistics, snapshot: Snapshot, calls: Sequence[ModelCall], schema_growth: int) -> Statistics:
    """A failed call adds no sample."""
    for call in calls:
        if call.usage is None or call.error:
            continue
        # A reply that was cut short needed more than it got.
        response = (call.usage.output - call.usage.thinking) * (2 if call.truncated else 1)
        scale = plausible_scale(call.usage.prompt, call.estimate) or seen.token_scale
        seen = replace(
            seen,
            response=(*seen.response, response)[-SAMPLES:],
            thinking=(*seen.thinking, call.usage.thinking)[-SAMPLES:],
            schema_growth=(*seen.schema_growth, schema_growth)[-SAMPLES:],
            token_scale=_blend(seen.token_scale or scale, scale, _SCALE_WEIGHT),
        )
    return (
        replace(seen, pause_rate=_blend(seen.pause_rate, paused(snapshot), _PAUSE_WEIGHT))
        if snapshot.previous
        else seen
    )


def learn_from_errors(seen: Statistics, before: Snapshot, after: Snapshot, succeeded: bool) -> Statistics:
    """A feature was the cause of an error only if the request then succeeded without it."""
    seen, old, new = seen.at(before.now), before.statistics, after.statistics
    refused = new.refused - old.refused if succeeded else frozenset()
    if refused:
        seen = replace(seen, refused=seen.refused | refused, taught=before.now)
    return seen if new.window == old.window else replace(seen, window=new.window, taught=before.now)


def paused(snapshot: Snapshot) -> bool:
    """Whether this call followed a pause that only the long lifetime outlasts."""
    return snapshot.profile.lifetime < cache.idle(snapshot) <= snapshot.profile.long_lifetime


def _blend(old: float, new: float, weight: float) -> float:
    return old + (new - old) * weight
