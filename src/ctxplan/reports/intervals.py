"""Estimates with 95% intervals. The unit is the run, because the calls of one run resemble each other."""

from collections.abc import Mapping, Sequence
from math import exp, hypot, log, sqrt

from msgspec import Struct

from ctxplan.core.tally import merged, percentile

Z = 1.96
LEAST_RUNS = 20


class Estimate(Struct, frozen=True):
    """Without enough data there is no interval, and without any there is no value."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


def ratio_of_sums(pairs: Sequence[tuple[float, float]]) -> Estimate:
    """The delta method on the log scale, since costs are positive and skewed."""
    top, bottom = sum(x for x, _ in pairs), sum(y for _, y in pairs)
    if not (top and bottom) or sum(y > 0 for _, y in pairs) < LEAST_RUNS:
        return Estimate(top / bottom if bottom else None)
    spread = exp(_margin(pairs, top / bottom) * bottom / top)
    return Estimate(top / bottom, top / bottom / spread, top / bottom * spread)


def _margin(pairs: Sequence[tuple[float, float]], value: float) -> float:
    """Half the interval of a ratio of sums."""
    count = len(pairs)
    student = Z + 2.5 / (count - 1)
    variance = sum((x - value * y) ** 2 for x, y in pairs) * count / (count - 1)
    return student * sqrt(variance) / sum(y for _, y in pairs)


def proportion(hits: int, trials: int) -> Estimate:
    """Wilson's interval, which still has a width when nothing or everything was a hit."""
    if trials < LEAST_RUNS:
        return Estimate(hits / trials if trials else None)
    centre = (hits + Z**2 / 2) / (trials + Z**2)
    margin = Z * sqrt(hits * (trials - hits) / trials + Z**2 / 4) / (trials + Z**2)
    return Estimate(hits / trials, max(0.0, centre - margin), min(1.0, centre + margin))


def latency(runs: Sequence[Mapping[int, int]], share: float) -> Estimate:
    """Woodruff's interval: that of the share of calls over the percentile, mapped back to milliseconds."""
    pooled = merged(runs)
    value = percentile(pooled, share)
    if value is None or len(runs) < LEAST_RUNS:
        return Estimate(value)
    slow = {each for each in pooled if (percentile({each: 1}, 1) or 0) > value}
    pairs = [(sum(map(run.__getitem__, slow.intersection(run))), sum(run.values())) for run in runs]
    margin = _margin(pairs, sum(x for x, _ in pairs) / sum(y for _, y in pairs))
    return Estimate(value, percentile(pooled, share - margin), percentile(pooled, min(1.0, share + margin)))


def quotient(one: Estimate, other: Estimate) -> Estimate:
    """Of two independent results of `ratio_of_sums`."""
    if not (one.value and other.value):
        return Estimate()
    value = one.value / other.value
    if one.high is None or other.high is None:
        return Estimate(value)
    spread = exp(hypot(log(one.high / one.value), log(other.high / other.value)))
    return Estimate(value, value / spread, value * spread)
