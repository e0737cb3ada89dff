"""Rules for pins and finished tasks."""

from msgspec.structs import replace

from ctxplan.core.catalog import Round
from ctxplan.library.rules.sources import notes_in_view
from ctxplan.library.values import label
from ctxplan.optimize.candidates import Candidate, candidates
from ctxplan.optimize.costs import costs_of
from ctxplan.optimize.draft import Change, Draft, Skip, subject
from ctxplan.optimize.epochs import price
from ctxplan.optimize.first_send import removed_ref, results_of
from ctxplan.optimize.removal import remove
from ctxplan.optimize.stabilise import with_note


def show_pinned(draft: Draft) -> Change | Skip:
    """A result that was shortened before it was pinned comes back at the end, which leaves the cache alone."""
    pinned = draft.catalog.request.extras.pinned
    results = [each for each in results_of(draft, slice(None)) if each.block.id in pinned] if pinned else []
    texts = [
        label(f"pinned:{ref}", "tool verified", f"{subject(result.facts)}\n{result.block.text}")
        for result in results
        if (ref := removed_ref(draft, result))
    ]
    missing = [text for text in texts if not any(text in note for note in notes_in_view(draft))]
    if not missing:
        return Skip("no pinned result is out of view")
    return Change(with_note(draft, draft.layout, "\n".join(missing)), f"brought back {len(missing)} pinned results")


def fold_finished(draft: Draft) -> Change | Skip:
    """Nothing open depends on a finished task, so its rounds leave at once if that pays at all."""
    finished = draft.catalog.request.extras.finished
    if why := "no task is finished" if not finished else why_no_folding(draft):
        return Skip(why)
    chosen = [replace(fold, risk=0.0) for fold in folds_of(draft, finished)]
    if sum(fold.saved for fold in chosen) <= 0:
        return Skip("the finished tasks have left, or are smaller than their digest")
    epoch = price(draft, costs_of(draft), chosen)
    return remove(draft, chosen, "fold_finished", epoch.sums("fold")) if epoch.gain > 0 else epoch.refusal("fold")


def why_no_folding(draft: Draft) -> str:
    return "the history lives with the provider" if draft.catalog.request.remote else draft.no_restore_route()


def rounds_of(draft: Draft, results: frozenset[str]) -> list[Round]:
    return [round for round in draft.catalog.rounds if any(result.id in results for result in round.results)]


def folds_of(draft: Draft, results: frozenset[str]) -> list[Candidate]:
    keys = {round.key for round in rounds_of(draft, results)}
    return [fold for _, fold in candidates(draft, costs_of(draft), 1) if fold and fold.round.key in keys]
