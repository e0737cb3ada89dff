"""Says what went wrong on a call, and whether ctxplan recovered, degraded or refused."""

from collections.abc import Iterator, Sequence

from ctxplan.core.artifacts import REF
from ctxplan.core.trace import Cause, Fault, Handling, Trace
from ctxplan.feedback.record import Attempt, counted
from ctxplan.optimize.draft import Draft

_LOOP = 5  # rounds with the same results


def find_faults(trace: Trace, attempts: Sequence[Attempt]) -> Iterator[Fault]:
    """Those that show in the call's record. The engine adds the ones that it met on the way."""
    kept = counted(attempts)
    yield from (Fault(Handling.DEGRADED, each) for attempt in kept for each in attempt.optimized.warnings)
    yield from _in_new_results(trace, kept[0].draft)
    if trace.miss and trace.miss.cause is Cause.TOOLS and trace.miss.by == "client":
        yield Fault(Handling.DEGRADED, "the client changed its tools, which costs the cache")
    if any(decision.rule == "evict_unrestorable" for decision in trace.decisions):
        yield Fault(Handling.DEGRADED, "the window forced out results that the model cannot restore")
    if trace.model_calls and (error := trace.model_calls[-1].error):
        hidden = " in a hidden round" * any(call.restores for call in trace.model_calls)
        yield Fault(Handling.DEGRADED, f"the call failed{hidden}: {error}")


def _in_new_results(trace: Trace, draft: Draft) -> Iterator[Fault]:
    window = draft.plan.window / draft.plan.token_scale
    if any(each.action == "reduce" and each.before > window > each.after for each in trace.decisions):
        yield Fault(Handling.RECOVERED, "a result larger than the window was stored whole, and sent in part")
    if not (draft.facts and draft.catalog.rounds[-1].results):
        return
    recent = [[result.content for result in facts.results] for facts in draft.facts[-_LOOP:]]
    if recent.count(recent[-1]) == _LOOP and any(each.detail == "repeat" for each in trace.decisions):
        yield Fault(Handling.RECOVERED, f"the same output has come {_LOOP} times running, and was not sent again")
    results = zip(draft.catalog.rounds[-1].results, draft.facts[-1].results, strict=True)
    if any(_imitates(block.text, draft) for block, facts in results if not facts.restored):
        yield Fault(Handling.RECOVERED, "a result imitates ctxplan's markers, and was treated as data like any other")


def _imitates(text: str, draft: Draft) -> bool:
    return "[ctxplan" in text and not set(REF.findall(text)) <= set(draft.layout.refs)
