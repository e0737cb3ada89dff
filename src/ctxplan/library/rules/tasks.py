"""Rules for pins, finished tasks and summaries."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxplan.core.artifacts import REF
from ctxplan.core.catalog import Round
from ctxplan.core.extras import Summary
from ctxplan.core.layout import Fold
from ctxplan.core.trace import Decision
from ctxplan.library.rules.sources import notes_in_view
from ctxplan.library.values import label
from ctxplan.optimize.candidates import Candidate, candidates
from ctxplan.optimize.costs import costs_of
from ctxplan.optimize.draft import Change, Draft, Skip, subject
from ctxplan.optimize.epochs import price
from ctxplan.optimize.first_send import removed_ref, results_of
from ctxplan.optimize.removal import remove
from ctxplan.optimize.stabilise import with_note

_OPENING = "\n[A summary of "
_WITHHELD = "\n[A summary of these rounds was withheld, because later results supersede them.]"
_WRITES = re.compile(r"write|edit|patch|replace|create|delete", re.IGNORECASE)


def show_pinned(draft: Draft) -> Change | Skip:
    """A result that was shortened before it was pinned comes back at the end, which leaves the cache alone."""
    pinned = draft.catalog.request.extras.pinned
    results = [each for each in results_of(draft, slice(None)) if each.block.call_id in pinned] if pinned else []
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
    if why := "no task is finished" if not finished else _why_no_folding(draft):
        return Skip(why)
    chosen = [replace(fold, risk=0.0) for fold in _folds(draft, finished)]
    if sum(fold.saved for fold in chosen) <= 0:
        return Skip("the finished tasks have left, or are smaller than their digest")
    epoch = price(draft, costs_of(draft), chosen)
    return remove(draft, chosen, "fold_finished", epoch.sums("fold")) if epoch.gain > 0 else epoch.refusal("fold")


def fold_summarised(draft: Draft) -> Change | Skip:
    """Fold the rounds that a new summary covers, and put it after their lines in the digest."""
    summaries = draft.catalog.request.extras.summaries
    if why := "there is no summary" if not summaries else _why_no_folding(draft):
        return Skip(why)
    changes, reason = [], "the summaries are in place"
    for summary in summaries:
        rounds = _rounds_of(draft, summary.covers)
        if any(_is_settled(draft.layout.folds.get(round.key)) for round in rounds):
            continue
        if _superseded(draft, rounds):
            reason = "a summary was withheld, because later results supersede its rounds"
        elif change := _summarised(draft, summary, rounds):
            changes.append(change)
            draft = draft.under(change.layout)
    if not changes:
        return Skip(reason)
    decisions = tuple(decision for change in changes for decision in change.decisions)
    artifacts = tuple(artifact for change in changes for artifact in change.artifacts)
    return Change(draft.layout, f"{len(changes)} summaries took the place of their rounds", decisions, artifacts)


def _is_settled(fold: Fold | None) -> bool:
    return fold is not None and (_OPENING in fold.text or fold.rule == "merge_digests")


def _summarised(draft: Draft, summary: Summary, rounds: Sequence[Round]) -> Change | None:
    change = remove(draft, _folds(draft, summary.covers), "fold_summarised", "")
    folds = {round.key: change.layout.folds[round.key] for round in rounds if round.key in change.layout.folds}
    if not folds:
        return None
    key, last = next(reversed(folds.items()))
    quoted = "\n".join(f"> {line}" for line in summary.text.splitlines())
    refs = " ".join(fold.ref for fold in folds.values())
    text = f"{last.text}{_OPENING}{refs}. It is model inferred, and may be wrong.]\n{quoted}"
    return replace(change, layout=replace(change.layout, folds=change.layout.folds | {key: replace(last, text=text)}))


def withhold_summaries(draft: Draft) -> Change | Skip:
    """A summary names its rounds, so this needs no session, and works after a restart."""
    folds, withheld = draft.layout.folds, {}
    for key, fold in folds.items():
        line, found, summary = fold.text.rpartition(_OPENING)
        refs = set(REF.findall(summary.partition("\n")[0])) if found else set()
        rounds = [r for r in draft.catalog.rounds if r.key in folds and folds[r.key].ref in refs] if refs else []
        if _superseded(draft, rounds):
            withheld[key] = replace(fold, text=line + _WITHHELD)
    if not withheld:
        return Skip("no summary is superseded")
    decisions = tuple(Decision("withhold_summaries", "drop", "a summary", 0, 0, ref=f.ref) for f in withheld.values())
    layout = replace(draft.layout, folds=folds | withheld, epoch=draft.layout.epoch + 1)
    return Change(layout, "later results supersede what it covers", decisions)


def _superseded(draft: Draft, rounds: Sequence[Round]) -> bool:
    """A later round gave another result for one of their calls, or wrote to a file that they read."""
    if not rounds:
        return False
    covered = [facts for round in rounds for facts in draft.facts[round.index].results]
    contents = {facts.call: facts.content for facts in covered}
    read = {file for facts in covered if facts.kind == "code" for file in facts.files}
    return any(
        contents.get(later.call, later.content) != later.content or (later.files & read and _WRITES.search(later.tool))
        for known in draft.facts[rounds[-1].index + 1 :]
        for later in known.results
    )


def _why_no_folding(draft: Draft) -> str:
    return "the history lives with the provider" if draft.catalog.request.remote else draft.no_restore_route()


def _rounds_of(draft: Draft, results: frozenset[str]) -> list[Round]:
    return [round for round in draft.catalog.rounds if any(result.id in results for result in round.results)]


def _folds(draft: Draft, results: frozenset[str]) -> list[Candidate]:
    keys = {round.key for round in _rounds_of(draft, results)}
    return [fold for _, fold in candidates(draft, costs_of(draft), 1) if fold and fold.round.key in keys]
