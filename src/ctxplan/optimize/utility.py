"""Residual utility: the chance that the agent will need a block again, estimated without a model."""

from math import exp

from msgspec.structs import replace

from ctxplan.core.catalog import Round
from ctxplan.core.layout import Use
from ctxplan.optimize.draft import Change, Draft, Skip


def track_uses(draft: Draft) -> Change | Skip:
    """Credit each name in the model's new replies to the newest round that held it."""
    rounds, uses = draft.catalog.rounds, dict(draft.layout.uses)
    new = range(max(min(draft.layout.rounds, len(rounds)), len(rounds) - 30), len(rounds))
    if not new:
        return Skip("no new reply")
    for index in new:
        wanted = set(draft.facts[index].names)
        for earlier in range(index - 1, -1, -1):
            if not wanted:
                break
            if found := {name for result in draft.facts[earlier].results for name in result.names.keys() & wanted}:
                key = rounds[earlier].key
                uses[key] = Use(uses[key].count + 1 if key in uses else 1, index)
                wanted -= found
    drawn = sum(use.last >= new[0] for use in uses.values())
    return Change(replace(draft.layout, uses=uses, rounds=len(rounds)), f"the model drew on {drawn} earlier rounds")


def idle(draft: Draft, round: Round) -> int:
    use = draft.layout.uses.get(round.key)
    return max(0, len(draft.catalog.rounds) - 1 - max(round.index, use.last if use else 0))


def need(draft: Draft, round: Round, code: bool) -> float:
    return (0.5 if code else 0.2) * exp(-idle(draft, round) / (12 if code else 4)) + 0.005
