"""Carries out the removals that a rule has chosen."""

from collections.abc import Sequence

from msgspec.structs import replace

from ctxplan.bind.names import names
from ctxplan.core.artifacts import Artifact, make_ref
from ctxplan.core.blocks import digest
from ctxplan.core.catalog import Round
from ctxplan.core.layout import Action, Fold, Rendering
from ctxplan.core.tokens import estimate
from ctxplan.core.trace import Decision
from ctxplan.optimize import digests
from ctxplan.optimize.candidates import Candidate
from ctxplan.optimize.draft import Change, Draft, subject


def remove(draft: Draft, chosen: Sequence[Candidate], rule: str, reason: str, terse: bool = False) -> Change:
    """Evict and fold, in one epoch."""
    in_view, epoch = names_that_stay(draft, chosen), draft.layout.epoch + 1
    renderings, folds = dict(draft.layout.renderings), dict(draft.layout.folds)
    decisions, artifacts = [], []
    for candidate in sorted(chosen, key=lambda candidate: candidate.place):
        round, facts = candidate.round, draft.facts[candidate.round.index]
        if candidate.result is None:
            artifact, action, members = round_artifact(draft, round), "fold", round.action + round.results
            text = digests.round_line(round, facts, artifact.ref, in_view, terse)
            folds[round.key] = Fold(rule, text, artifact.ref, epoch)
        else:
            result, known = round.results[candidate.result], facts.results[candidate.result]
            artifact, action, members = draft.artifact(result, known), "evict", (result,)
            text = digests.marker(result, known, artifact.ref, draft.tool, in_view)
            renderings[result.id] = Rendering(Action.EVICT, rule, text, artifact.ref)
        before = sum(draft.rendered.blocks[draft.rendered.places[block.id]].tokens for block in members)
        detail = f"unused for {candidate.idle} calls"
        decisions.append(
            Decision(rule, action, artifact.source, before, estimate(text), ref=artifact.ref, detail=detail)
        )
        artifacts.append(artifact)
    layout = replace(draft.layout, renderings=renderings, folds=folds, epoch=epoch)
    return Change(layout, reason, tuple(decisions), tuple(artifacts))


def round_artifact(draft: Draft, round: Round) -> Artifact:
    results, text = draft.facts[round.index].results, digests.transcript(round)
    attachments = tuple(part for result in round.results for part in result.attachments)
    ref = make_ref(draft.snapshot.secret, digest(text, repr(attachments)))
    return Artifact(ref, subject(results[0]) if results else "a reply", text, attachments)


def names_that_stay(draft: Draft, chosen: Sequence[Candidate]) -> set[str]:
    """What the model will still see, and a digest therefore need not repeat."""
    leaving = {(candidate.round.key, candidate.result) for candidate in chosen}
    in_view = {name for note in draft.layout.notes.values() for name in names(note)}
    for round, facts in zip(draft.catalog.rounds, draft.facts, strict=True):
        if fold := draft.layout.folds.get(round.key):
            in_view.update(names(fold.text))
        elif (round.key, None) not in leaving:
            in_view.update(facts.names)
            for index, result in enumerate(round.results):
                rendering = draft.layout.renderings.get(result.id)
                if (round.key, index) not in leaving:
                    in_view.update(_shown_names(rendering) if rendering else facts.results[index].names)
    return in_view


def _shown_names(rendering: Rendering) -> dict[str, int]:
    return {} if rendering.action is Action.CLEAR else names(rendering.text)
