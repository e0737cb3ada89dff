"""Applies the artifact policy to a request's results. What the model could not restore is protected."""

from msgspec.structs import replace

from ctxplan.bind.facts import ResultFacts, RoundFacts, call_of
from ctxplan.bind.protection import matches
from ctxplan.core.artifacts import Access, make_ref
from ctxplan.core.blocks import Block, digest
from ctxplan.core.catalog import Catalog, Round
from ctxplan.core.memo import Memo
from ctxplan.core.settings import ArtifactRule, Artifacts
from ctxplan.core.snapshot import Snapshot

FORBIDDEN = "its policy does not let the model restore it"
DELETED = "an operator purged it, so it is not stored again"
_ANY = ArtifactRule(tools=("*",))
_rules = Memo[ArtifactRule](capacity=100_000)


def rule_for(round: Round, result: Block, policy: Artifacts) -> ArtifactRule:
    if not policy.rules:
        return _ANY
    key = digest(round.key, result.id, str(hash(policy)))
    if known := _rules.get(key):
        return known
    tool, arguments = call_of(round, result)
    return _rules.put(key, next((r for r in policy.rules if matches(tool, arguments, r.tools, r.paths)), _ANY))


def restrict(catalog: Catalog, facts: tuple[RoundFacts, ...], snapshot: Snapshot) -> tuple[RoundFacts, ...]:
    if not (facts and (snapshot.purged or snapshot.settings.artifacts.rules)):
        return facts
    return tuple(_restricted(round, known, snapshot) for round, known in zip(catalog.rounds, facts, strict=True))


def _restricted(round: Round, facts: RoundFacts, snapshot: Snapshot) -> RoundFacts:
    reasons = [_why(round, result, known, snapshot) for result, known in zip(round.results, facts.results, strict=True)]
    if not any(reasons):
        return facts
    pairs = zip(facts.results, reasons, strict=True)
    return replace(facts, results=tuple(replace(known, protected=known.protected or why) for known, why in pairs))


def _why(round: Round, result: Block, facts: ResultFacts, snapshot: Snapshot) -> str:
    if snapshot.purged and make_ref(snapshot.secret, facts.content) in snapshot.purged:
        return DELETED
    return "" if rule_for(round, result, snapshot.settings.artifacts).restore is Access.MODEL else FORBIDDEN
