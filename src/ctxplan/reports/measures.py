"""Spend, saving and the ten measures of a group of calls. docs/reports.md defines them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TypeVar

from ctxplan.core.tally import Figures, Tally, merged, percentile, summed
from ctxplan.reports.text import dollars, duration
from ctxplan.store import Outcome

K = TypeVar("K")
ACCEPTED = "accepted"
NO_DATA = "no data"


@dataclass(frozen=True)
class Group:
    name: str
    tallies: Sequence[Tally]
    outcomes: Mapping[str, Outcome]
    """By run. It may hold other groups' runs too."""

    @cached_property
    def sums(self) -> Figures:
        return summed([tally.figures for tally in self.tallies])

    @cached_property
    def latencies(self) -> dict[int, int]:
        tables = [tally.latencies for tally in self.tallies]
        return tables[0] if len(tables) == 1 else merged(tables)

    @cached_property
    def by_run(self) -> dict[str, list[Tally]]:
        return grouped(self.tallies, attrgetter("run_id"))

    @cached_property
    def runs(self) -> dict[str, Figures]:
        return {run: summed([tally.figures for tally in tallies]) for run, tallies in self.by_run.items()}

    @cached_property
    def judged(self) -> list[tuple[Figures, Outcome]]:
        """The runs that have an outcome."""
        return [(sums, self.outcomes[run]) for run, sums in self.runs.items() if run in self.outcomes]

    @property
    def spend(self) -> float | None:
        return self.sums.cost if self.sums.priced else None

    @property
    def saving(self) -> float | None:
        return self.sums.saving if self.sums.priced else None

    @property
    def shadow_saving(self) -> float | None:
        return self.sums.shadow_saving if self.sums.shadowed else None

    @property
    def read_ratio(self) -> float | None:
        return ratio(self.sums.read, self.sums.prompt)

    @property
    def money_saved(self) -> float | None:
        return ratio(self.sums.saving, self.sums.cost + self.sums.saving)

    @property
    def shadow_share(self) -> float | None:
        """Of the spend, where all of that was in shadow mode."""
        return ratio(self.sums.shadow_saving, self.sums.cost) if self.sums.shadowed == self.sums.priced else None

    @property
    def tokens_saved(self) -> float | None:
        return ratio(self.sums.priced_untouched - self.sums.priced_prompt, self.sums.priced_untouched)

    def split(self, name: Callable[[Tally], str]) -> list["Group"]:
        """The dearest first."""
        parts = grouped(self.tallies, name).items()
        ranked = sorted(parts, key=lambda part: (-sum([tally.figures.cost for tally in part[1]]), part[0]))
        return [Group(key, tallies, self.outcomes) for key, tallies in ranked]


def grouped(tallies: Iterable[Tally], key: Callable[[Tally], K]) -> dict[K, list[Tally]]:
    groups: dict[K, list[Tally]] = {}
    for tally in tallies:
        groups.setdefault(key(tally), []).append(tally)
    return groups


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def priced_throughout(run: Figures) -> bool:
    return 0 < run.priced == run.answered


def _gap(group: Group) -> float | None:
    tokens, money = group.tokens_saved, group.money_saved
    return None if tokens is None or money is None else tokens - money


def _correction_rate(group: Group) -> float | None:
    return ratio(sum(bool(outcome.corrections) for _, outcome in group.judged), len(group.judged))


def _cost_per_accepted(group: Group) -> float | None:
    runs = [(run.cost, outcome.outcome == ACCEPTED) for run, outcome in group.judged if priced_throughout(run)]
    return ratio(sum(cost for cost, _ in runs), sum(accepted for _, accepted in runs))


def percent(share: float) -> str:
    return f"{round(share, 3) + 0.0:.1%}"  # adding zero drops the sign of -0.0


@dataclass(frozen=True)
class Measure:
    key: str
    title: str
    short: str
    value: Callable[[Group], float | None]
    format: Callable[[float], str]
    lacking: str
    """Why there would be no value."""

    def text(self, group: Group) -> str:
        value = self.value(group)
        return NO_DATA if value is None else self.format(value)


MEASURES = (
    Measure(
        "prefix_hash_stability",
        "Prefix hash stability",
        "stable prefix",
        lambda group: ratio(group.sums.same_prefix, group.sums.follow_ups),
        percent,
        "no conversation had a second call",
    ),
    Measure(
        "cache_read_ratio",
        "Cache read ratio",
        "cache read",
        lambda group: group.read_ratio,
        percent,
        "the provider reported no usage",
    ),
    Measure(
        "full_prefill_regressions",
        "Full-prefill regressions",
        "full prefills",
        lambda group: group.sums.full_prefills if group.sums.cacheable else None,
        "{:,}".format,
        "no call followed a prompt that could be cached",
    ),
    Measure(
        "token_money_gap",
        "Token-money gap",
        "gap",
        _gap,
        lambda gap: f"{round(100 * gap, 1) + 0.0:.1f} pt",
        "no call had a price",
    ),
    Measure(
        "restore_rate",
        "Restore rate",
        "restores",
        lambda group: ratio(group.sums.restores, group.sums.removals),
        percent,
        "nothing was removed",
    ),
    Measure(
        "missing_evidence_rate",
        "Missing-evidence rate",
        "missing",
        lambda group: ratio(group.sums.missing, group.sums.examined),
        percent,
        "no call's history was examined",
    ),
    Measure("correction_rate", "Correction rate", "corrected", _correction_rate, percent, "no run has an outcome"),
    Measure(
        "p95_latency_ms",
        "p95 latency",
        "p95",
        lambda group: percentile(group.latencies, 0.95),
        duration,
        "no call was answered",
    ),
    Measure(
        "stale_blocks_injected",
        "Stale blocks injected",
        "stale",
        lambda group: ratio(group.sums.stale, group.sums.examined),
        "{:.1f} a call".format,
        "no call's history was examined",
    ),
    Measure(
        "cost_per_accepted_result",
        "Cost per accepted result",
        "per accepted",
        _cost_per_accepted,
        dollars,
        "no priced run was accepted",
    ),
)
