"""Tells what happened in the demo, from the store's records and the emulator's bill."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from ctxplan.core.trace import Decision
from ctxplan.demo.agent import MODEL
from ctxplan.demo.run import Run
from ctxplan.demo.script import TASKS
from ctxplan.reports.explain import explain
from ctxplan.reports.summary import scaled
from ctxplan.reports.text import WIDTH, Node, counted, dollars, draw, table, wrap
from ctxplan.store import Call


def _paragraph(text: str) -> str:
    return "\n".join(wrap(text, WIDTH))


INTRODUCTION = _paragraph(
    f"An agent does {len(TASKS)} tasks in a small Python project, once through the ctxplan proxy and once direct. "
    f"The model is scripted, and the provider is an emulator with the prices and cache rules of {MODEL}. "
    "The commands, their output and the proxy are real. Nothing needs a key or the network."
)


def story(calls: Sequence[Call], proxied: Run, direct: Run, store: Path) -> str:
    epochs = [call for call in calls if _made(call, "evict_by_price")]
    shown = max(epochs, key=lambda call: _freed(call, _made(call, "evict_by_price")), default=calls[-1])
    moments = [*_reduction(calls), *_restore(calls, proxied), *_epoch(shown, len(epochs))]
    parts = [*map(draw, moments), explain(shown), _bill(proxied, direct), _next_steps(calls, shown, store)]
    return "\n\n".join(parts)


def _made(call: Call, rule: str) -> list[Decision]:
    return [decision for decision in call.trace.decisions if decision.rule == rule]


def _freed(call: Call, decisions: Sequence[Decision]) -> int:
    return scaled(call.trace, sum(decision.before - decision.after for decision in decisions))


def _reductions(calls: Sequence[Call]) -> list[tuple[Call, Decision]]:
    return [(call, decision) for call in calls for decision in _made(call, "reduce_new_results")]


def _reduction(calls: Sequence[Call]) -> Iterator[Node]:
    reductions = _reductions(calls)
    for call, first in reductions[:1]:
        before, after = scaled(call.trace, first.before), scaled(call.trace, first.after)
        yield Node(
            "Reduction",
            f"On call {call.id}, `{first.subject}` returned {before:,} tokens. The model got a preview of {after:,}, "
            f"and the original was kept as {first.ref}. The run had {counted(len(reductions), 'reduction')}.",
        )


def _restore(calls: Sequence[Call], proxied: Run) -> Iterator[Node]:
    restoring = [call for call in calls if any(each.restores for each in call.trace.model_calls)]
    for call, line in zip(restoring, proxied.quoted, strict=False):
        text = (
            f"On call {call.id}, the model needed a log line that the preview had left out. It asked for it by the "
            "preview's ref, and the proxy answered without the agent taking part:"
        )
        yield Node("Restore  ", text, [Node(" " * 7, line)])


def _epoch(call: Call, epochs: int) -> Iterator[Node]:
    if removed := _made(call, "evict_by_price"):
        yield Node(
            "Epoch    ",
            f"On call {call.id}, with the window only {call.trace.plan.raw_pressure:.0%} full, "
            f"removing {_freed(call, removed):,} stale tokens had become worth the price of rewriting the cache. "
            f"The run had {counted(epochs, 'such epoch')}. This is `ctxplan explain {call.id}`:",
        )


def _bill(proxied: Run, direct: Run) -> str:
    header = ("The bill", "model calls", "input tokens", "cached", "largest prompt", "cost")
    lines = table([header, _row("direct, well cached", direct), _row("through ctxplan", proxied)], "<>>>>>")
    verdict = (
        f"Through ctxplan the emulator billed {proxied.emulator.bill / direct.emulator.bill:.0%} of the direct run, "
        "restores and cache rewrites included. This script is heavy in logs and test output, where ctxplan gains the "
        "most, so expect a smaller saving from a real agent."
    )
    return "\n".join([*lines, "", _paragraph(verdict)])


def _row(name: str, run: Run) -> tuple[str, ...]:
    usages = [call.usage for call in run.emulator.calls]
    prompts, read = [usage.prompt for usage in usages], sum(usage.cache_read for usage in usages)
    sizes = f"{sum(prompts):,}", f"{read / sum(prompts):.0%}", f"{max(prompts):,}"
    return name, str(len(usages)), *sizes, dollars(run.emulator.bill)


def _next_steps(calls: Sequence[Call], shown: Call, store: Path) -> str:
    commands = ["calls", f"explain {shown.id}"]
    for call, first in _reductions(calls)[:1]:
        commands += [f"explain {call.id} --diff", f"restore {first.ref}"]
    lines = [f"  ctxplan {command} --store {shlex.quote(str(store))}" for command in commands]
    return "\n".join(["The demo's store is left in a temporary folder for you to look into:", *lines])
