"""What could leave the prompt, and what each removal is worth."""

from collections.abc import Iterator

from msgspec import Struct

from ctxplan.core.blocks import Role
from ctxplan.core.catalog import Round
from ctxplan.optimize.costs import Costs
from ctxplan.optimize.digests import LINE_TOKENS, MARKER_TOKENS, NAME_TOKENS, name_budget
from ctxplan.optimize.draft import Draft
from ctxplan.optimize.utility import idle, need

CYCLE = 15  # calls until the next epoch would take what this one leaves


class Candidate(Struct, frozen=True, gc=False):
    round: Round
    result: int | None
    """Which of the round's results to evict. None to fold the whole round."""
    place: int
    """The first block of the prompt that would change."""
    saved: int
    risk: float
    """The expected cost of needing it again."""
    idle: int

    def value(self, costs: Costs, calls: int = CYCLE) -> float:
        return costs.keeping(self.saved, calls) - self.risk


def candidates(draft: Draft, costs: Costs, keep: int) -> Iterator[tuple[list[Candidate], Candidate | None]]:
    """For each round but the newest `keep`: the eviction of each of its results, and its folding."""
    for round in draft.catalog.rounds[:-keep]:
        if round.key not in draft.layout.folds:
            yield _of_round(draft, costs, round)


def _of_round(draft: Draft, costs: Costs, round: Round) -> tuple[list[Candidate], Candidate | None]:
    places, blocks, facts = draft.rendered.places, draft.rendered.blocks, draft.facts[round.index]
    quiet, evictions, risk, kept = idle(draft, round), [], 0.0, 0
    for index, (result, known) in enumerate(zip(round.results, facts.results, strict=True)):
        place, names = places[result.id], NAME_TOKENS * min(len(known.names) // 2, name_budget(result.tokens))
        chance = need(draft, round, known.kind == "code") * min(1, result.tokens / 1000)
        kept += names
        if not (known.protected or is_gone(draft, result.id)):
            risk += chance * costs.miss(result.tokens)
            saved = blocks[place].tokens - MARKER_TOKENS - names
            evictions.append(Candidate(round, index, place, saved, chance * costs.miss(result.tokens), quiet))
    if any(known.protected for known in facts.results) or not round.whole:
        return evictions, None
    first, last = places[round.action[0].id], places[(round.results or round.action)[-1].id]
    said = sum([block.tokens for block in round.action])
    kept += LINE_TOKENS * max(1, len(round.results)) + NAME_TOKENS * min(len(facts.names) // 3, name_budget(said))
    risk += need(draft, round, True) * min(1, said / 1500) * costs.miss(said)
    saved = draft.rendered.ends[last + 1] - draft.rendered.ends[first] - kept
    while first > len(draft.rendered.head) and blocks[first - 1].role is Role.SYSTEM:
        first -= 1  # a system message moves on to the next reply that stays
    return evictions, Candidate(round, None, first, saved, risk, quiet)


def is_gone(draft: Draft, id: str) -> bool:
    rendering = draft.layout.renderings.get(id)
    return rendering is not None and rendering.action.is_removal
