"""Bind: fetch what each source holds. In the proxy the request has brought it all, and it remains to be read."""

import logging
import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from ctxplan.bind.facts import RoundFacts, examine
from ctxplan.core.blocks import digest
from ctxplan.core.catalog import Catalog, Round
from ctxplan.core.memo import Memo
from ctxplan.core.settings import Protect

_known = Memo[RoundFacts](capacity=600_000)  # names, at about 100 bytes each


class Bound(Struct, frozen=True):
    facts: tuple[RoundFacts, ...] = ()
    ms: Mapping[str, float] = {}
    """By source. One that came whole with the request takes no time to bind."""
    failure: str = ""


def bind(catalog: Catalog, rules: Protect) -> Bound:
    """The facts of each round. Only new rounds take any work."""
    started, salt = time.perf_counter(), digest(repr(rules))
    try:
        facts = tuple([_known.get(round.key + salt) or _learn(round, rules, salt) for round in catalog.rounds])
    except Exception as error:  # odd content must not cost the agent its call
        logging.getLogger("ctxplan").warning("reading a result failed with %s", type(error).__name__)
        return Bound(failure=f"reading a result failed with {type(error).__name__}")
    if pinned := catalog.request.extras.pinned:
        facts = tuple(_with_pins(round, known, pinned) for round, known in zip(catalog.rounds, facts, strict=True))
    return Bound(facts, {"results": round((time.perf_counter() - started) * 1000, 3)})


def _with_pins(round: Round, facts: RoundFacts, pinned: frozenset[str]) -> RoundFacts:
    pairs = zip(round.results, facts.results, strict=True)
    results = (replace(known, protected="pinned") if block.id in pinned else known for block, known in pairs)
    return replace(facts, results=tuple(results))


def _learn(round: Round, rules: Protect, salt: str) -> RoundFacts:
    facts = examine(round, rules)
    return _known.put(round.key + salt, facts, facts.weight)
