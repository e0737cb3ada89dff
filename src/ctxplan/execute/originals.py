"""Originals on their way into the store, and back into it when the client still has one that was lost."""

from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import suppress

from msgspec.structs import replace

from ctxplan.bind.policy import rule_for
from ctxplan.core.artifacts import Artifact, Refusal, make_ref
from ctxplan.core.errors import RefusedError, StoreError
from ctxplan.core.trace import Handling
from ctxplan.optimize.draft import Draft
from ctxplan.optimize.removal import round_artifact
from ctxplan.store import Store

_DAY = 86_400
_LOST = (Refusal.UNKNOWN, Refusal.EXPIRED, Refusal.CORRUPT)


def to_store(draft: Draft, removed: Sequence[Artifact]) -> tuple[Artifact, ...]:
    """What this request removes, and all that it removed before if its pause was long enough for any to expire."""
    snapshot, policy = draft.snapshot, draft.snapshot.settings.artifacts
    shortest = min([policy.keep_days, *(rule.keep_days for rule in policy.rules if rule.keep_days)])
    if snapshot.previous and snapshot.now - snapshot.previous.started > shortest * _DAY:
        removed = [*_from_history(draft, set(snapshot.layout.refs)), *removed]
    return _with_policy(draft, removed)


def _with_policy(draft: Draft, artifacts: Sequence[Artifact]) -> tuple[Artifact, ...]:
    """A folded round lasts as long as the shortest-lived of its results, and a purge of one must find the other."""
    if not artifacts:
        return ()
    layout, policy = draft.layout, draft.snapshot.settings.artifacts
    found = {each.ref: replace(each, keep_days=policy.keep_days) for each in artifacts}
    for round, facts in zip(draft.catalog.rounds, draft.facts, strict=False):
        fold, edits = layout.folds.get(round.key), [layout.renderings.get(result.id) for result in round.results]
        if not any(edit and edit.ref in found for edit in (fold, *edits)):
            continue
        days = [rule_for(round, result, policy).keep_days or policy.keep_days for result in round.results]
        for edit, kept in zip(edits, days, strict=True):
            if edit and edit.ref in found:
                found[edit.ref] = replace(found[edit.ref], keep_days=kept)
        if fold and fold.ref in found and days:
            parts = tuple(make_ref(draft.snapshot.secret, result.content) for result in facts.results)
            found[fold.ref] = replace(found[fold.ref], keep_days=min(days), parts=parts)
    return tuple(found.values())


def _from_history(draft: Draft, refs: Set[str]) -> Iterator[Artifact]:
    """Those of these refs whose originals the request holds, and the model may have."""
    for round, facts in zip(draft.catalog.rounds, draft.facts, strict=False):
        fold = draft.layout.folds.get(round.key)
        if fold and fold.ref in refs and not any(known.protected for known in facts.results):
            yield from (each for each in [round_artifact(draft, round)] if each.ref in refs)
        for result, known in zip(round.results, facts.results, strict=True):
            if result.id in draft.layout.renderings and not known.protected:
                yield from (each for each in [draft.artifact(result, known)] if each.ref in refs)


class Originals:
    """The store as one request's model sees it."""

    def __init__(self, store: Store, draft: Draft, flag: Callable[[Handling, str], None]) -> None:
        self._store, self._draft, self._flag = store, draft, flag
        self.audit = store.audit

    def artifact(self, ref: str) -> Artifact | None:
        return self._store.artifact(ref) or self._again(ref)

    def restore(self, ref: str) -> Artifact:
        try:
            return self._store.restore(ref)
        except (RefusedError, StoreError) as error:
            lost = not isinstance(error, RefusedError) or error.why in _LOST
            if artifact := self._again(ref) if lost else None:
                self.audit("restore", ref, "model", "from the client's history")
                return artifact
            why = error if isinstance(error, RefusedError) else "the store cannot be read"
            self._flag(Handling.REFUSED, f"a restore was refused: {why}")
            raise

    def _again(self, ref: str) -> Artifact | None:
        if ref in self._draft.snapshot.purged:
            return None
        for artifact in _with_policy(self._draft, list(_from_history(self._draft, {ref}))):
            with suppress(StoreError):  # the model can have it all the same
                self._store.put(artifact, self._draft.snapshot.now)
            self._flag(Handling.RECOVERED, f"the store had lost {ref}, so it was taken from the client's history")
            return artifact
        return None
