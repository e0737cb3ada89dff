"""The rules that carry out what a session asks for, and their places among the engine's. Pure."""

from collections.abc import Sequence

from ctxplan.library.rules.sources import append_sources, open_epoch, store_spills
from ctxplan.library.rules.summaries import fold_summarised, withhold_summaries
from ctxplan.library.rules.tasks import fold_finished, show_pinned
from ctxplan.optimize.draft import Rule
from ctxplan.optimize.first_send import reduce_new_results
from ctxplan.optimize.stabilise import append_note

ALWAYS: tuple[Rule, ...] = (open_epoch, store_spills, append_sources)
"""Without these the sources would not reach the model, so they run even where nothing else is planned."""

_BEFORE: dict[Rule, tuple[Rule, ...]] = {
    reduce_new_results: (store_spills, withhold_summaries, fold_summarised, fold_finished),
    append_note: (show_pinned, append_sources),  # after folding, which takes old notes with it
}


def with_sources(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    return (open_epoch, *(each for rule in rules for each in (*_BEFORE.get(rule, ()), rule)))
