"""Priced advice for a workflow, and the things that need a person."""

from collections.abc import Callable, Iterator, Mapping

from msgspec import Struct

from ctxplan.core.tally import Figures, merged
from ctxplan.core.trace import Cause
from ctxplan.reports.measures import Group
from ctxplan.reports.text import clip, counted, dollars

WORTH_SAYING = 0.01  # of a workflow's spend
LEAST_CALLS = 20  # before a tool counts as never called
HUGE_RESULT = 2000  # tokens on average, as the model got them
LEAST_LOSS = 0.01  # dollars
MOST_NAMES = 5


class Advice(Struct, frozen=True):
    kind: str
    cost: float | None
    """What the cause has cost, and so the most that following the advice could have saved."""
    text: str


class Flag(Struct, frozen=True):
    text: str
    run_id: str
    """The run to look at first."""


def advise(workflow: Group) -> list[Advice]:
    """The dearest first."""
    found = [each for adviser in (_misses, _idle_tools, _huge_output, _late_tiers) for each in adviser(workflow)]
    if workflow.spend is None:
        return [Advice(each.kind, None, each.text) for each in found]
    worth = [each for each in found if (each.cost or 0) >= WORTH_SAYING * workflow.spend or each.kind == "late tiers"]
    return sorted(worth, key=lambda each: -(each.cost or 0))


_MISSES = {
    "unstable prefix": (
        (Cause.TOOLS, Cause.SYSTEM, Cause.HISTORY, Cause.OPTIONS),
        "The client broke its own cache on {calls} by changing its {causes}. Keep what is sent early fixed, and "
        "add what varies at the end. `ctxplan explain` names the first block that changed.",
    ),
    "pauses": (
        (Cause.EXPIRY,),
        "{calls} followed a pause that outlasted the cache. Where the provider has a longer lifetime, ctxplan buys it "
        "once that pays. After a still longer break, start a new conversation.",
    ),
    "no cache marker": ((Cause.UNMARKED,), "{calls} set no cache marker. `--mode stable` adds them."),
    "model switches": (
        (Cause.MODEL,),
        "{calls} changed the model in mid-conversation, and so began with a cold cache.",
    ),
}


def _misses(workflow: Group) -> Iterator[Advice]:
    counts = merged(tally.misses for tally in workflow.tallies)
    costs = merged(tally.miss_costs for tally in workflow.tallies)
    for kind, (causes, text) in _MISSES.items():
        if seen := [cause for cause in causes if cause in counts]:
            calls = counted(sum(counts[cause] for cause in seen), "call")
            yield Advice(kind, sum(costs[cause] for cause in seen), text.format(calls=calls, causes=" or ".join(seen)))


def _idle_tools(workflow: Group) -> Iterator[Advice]:
    called = {name for tally in workflow.tallies for name in tally.results}
    costs = merged(tally.definition_costs for tally in workflow.tallies)
    idle = {name: cost for name, cost in costs.items() if name not in called}
    if idle and workflow.sums.answered >= LEAST_CALLS:
        text = f"{counted(len(idle), 'tool')} declared and never called: {_names(idle)}. Leave out what is not needed."
        yield Advice("unused tools", sum(idle.values()), text)


def _names(costs: Mapping[str, float]) -> str:
    names = [clip(name, 40) for name in sorted(costs, key=lambda name: (-costs[name], name))]
    return ", ".join(names[:MOST_NAMES]) + f" and {len(names) - MOST_NAMES} more" * (len(names) > MOST_NAMES)


def _huge_output(workflow: Group) -> Iterator[Advice]:
    results = merged(tally.results for tally in workflow.tallies)
    tokens = merged(tally.result_tokens for tally in workflow.tallies)
    for name, count in results.items():
        if (mean := tokens[name] // count) >= HUGE_RESULT:
            text = (
                f"{clip(name, 40)} gave the model {mean:,} tokens on average, in {counted(count, 'result')}, and later "
                "calls paid for them again. Have it filter or page its output."
            )
            yield Advice("huge output", sum(tally.result_costs.get(name, 0.0) for tally in workflow.tallies), text)


def _late_tiers(workflow: Group) -> Iterator[Advice]:
    if count := workflow.sums.overflows:
        text = (
            f"{counted(count, 'call')} ran out of window, and had a reply cut short or a prompt refused. Check the "
            "model's `window` in the settings, and lower `pressure.compact_history` so that compaction starts sooner."
        )
        yield Advice("late tiers", workflow.sums.overflow_cost, text)


_FLAGS: tuple[tuple[Callable[[Figures], int], str, str], ...] = (
    (lambda sums: sums.failed_restores, "restore", "failed, so the model went on without text that it asked for."),
    (lambda sums: sums.failed, "call", "ended in an error."),
    (lambda sums: sums.refused, "call", "met a fault that ctxplan could not work around."),
    (lambda sums: sums.degraded, "call", "met a fault, and went on with less."),
)


def flags(everything: Group) -> Iterator[Flag]:
    for count, noun, text in _FLAGS:
        if total := count(everything.sums):
            worst = max(everything.tallies, key=lambda tally: (count(tally.figures), tally.hour))
            yield Flag(f"{counted(total, noun)} {text}", worst.run_id)
    if -everything.sums.saving >= max(LEAST_LOSS, WORTH_SAYING * everything.sums.cost):
        worst = min(everything.tallies, key=lambda tally: tally.figures.saving)
        yield Flag(f"ctxplan cost an estimated {dollars(-everything.sums.saving)} more than it saved.", worst.run_id)
