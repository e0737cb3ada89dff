"""The arms of a live experiment, side by side."""

from collections.abc import Callable

from msgspec import Struct

from ctxplan.core.tally import merged
from ctxplan.reports import intervals
from ctxplan.reports.intervals import LEAST_RUNS, Estimate
from ctxplan.reports.measures import ACCEPTED, NO_DATA, Group, grouped, percent, priced_throughout
from ctxplan.reports.text import dollars, duration

CONTROLS = ("off", "shadow", "stable")  # the first that an experiment has is its baseline
ROWS: dict[str, tuple[str, Callable[[float], str]]] = {
    "cost_per_accepted_result": ("Cost per accepted result", dollars),
    "cost_per_task": ("Cost per task", dollars),
    "acceptance_rate": ("Accepted", percent),
    "correction_rate": ("Corrected", percent),
    "calls_per_task": ("Calls per task", "{:.1f}".format),
    "p95_latency_ms": ("p95 latency", duration),
    "restore_success": ("Restore success", percent),
}


class Arm(Struct, frozen=True):
    name: str
    runs: int
    judged: int
    """The runs that have an outcome."""
    estimates: dict[str, Estimate]
    against_baseline: Estimate = Estimate()
    """Its cost per accepted result, as a share of the baseline's."""
    verdict: str = ""


def compare(everything: Group) -> list[Arm]:
    """The baseline comes first. A run whose calls fell into several arms belongs to none."""
    enrolled = grouped((tally for tally in everything.tallies if tally.arm), lambda tally: tally.run_id).values()
    pure = [tally for run in enrolled if len({tally.arm for tally in run}) == 1 for tally in run]
    groups = Group("", pure, everything.outcomes).split(lambda tally: tally.arm)
    groups.sort(key=lambda group: ((*CONTROLS, group.name).index(group.name), group.name))
    arms = [Arm(group.name, len(group.runs), len(group.judged), _estimates(group)) for group in groups]
    return arms[:1] + [_judged(arm, arms[0]) for arm in arms[1:]]


def _estimates(arm: Group) -> dict[str, Estimate]:
    runs, judged, restores = arm.runs.values(), arm.judged, arm.sums.restores
    results = [(run.cost, float(outcome.outcome == ACCEPTED)) for run, outcome in judged if priced_throughout(run)]
    by_run = grouped(arm.tallies, lambda tally: tally.run_id).values()
    latencies = [run[0].latencies if len(run) == 1 else merged(tally.latencies for tally in run) for run in by_run]
    return {
        "cost_per_accepted_result": intervals.ratio_of_sums(results),
        "cost_per_task": intervals.ratio_of_sums([(run.cost, 1) for run in runs if priced_throughout(run)]),
        "acceptance_rate": intervals.proportion(sum(each.outcome == ACCEPTED for _, each in judged), len(judged)),
        "correction_rate": intervals.proportion(sum(bool(each.corrections) for _, each in judged), len(judged)),
        "calls_per_task": intervals.ratio_of_sums([(run.calls, 1) for run in runs]),
        "p95_latency_ms": intervals.latency([each for each in latencies if each], 0.95),
        "restore_success": intervals.proportion(restores - arm.sums.failed_restores, restores),
    }


def _judged(arm: Arm, baseline: Arm) -> Arm:
    share = intervals.quotient(*(each.estimates["cost_per_accepted_result"] for each in (arm, baseline)))
    if share.value is None or share.low is None or share.high is None:
        verdict = f"Too little data to compare {arm.name} with {baseline.name}: each needs {LEAST_RUNS} accepted runs."
    else:
        finding = "is cheaper" if share.high < 1 else "is dearer" if share.low > 1 else "cannot yet be told from it"
        verdict = (
            f"An accepted result in {arm.name} costs {share.value:.0%} ({share.low:.0%} to {share.high:.0%}) of one in "
            f"{baseline.name}, so {arm.name} {finding}."
        )
    return Arm(arm.name, arm.runs, arm.judged, arm.estimates, share, verdict)


def cells(estimate: Estimate, format: Callable[[float], str]) -> tuple[str, str]:
    """The value, and its interval."""
    if estimate.value is None:
        return NO_DATA, ""
    if estimate.low is None or estimate.high is None:
        return format(estimate.value), "too little data"
    return format(estimate.value), f"{format(estimate.low)} to {format(estimate.high)}"
