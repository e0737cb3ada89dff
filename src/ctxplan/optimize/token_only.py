"""The arm to compare against: compression that counts tokens, and ignores what the cache makes them cost."""

from collections.abc import Sequence

from ctxplan.optimize import RULES
from ctxplan.optimize.candidates import candidates
from ctxplan.optimize.clearing import clear_on_server
from ctxplan.optimize.costs import costs_of
from ctxplan.optimize.draft import Change, Draft, Rule, Skip
from ctxplan.optimize.epochs import avoid_price_step, evict_by_price
from ctxplan.optimize.removal import remove

KEEP = 10  # rounds, as is usual for observation masking


def evict_by_age(draft: Draft) -> Change | Skip:
    """Evict each result as soon as it is old, whatever the rewrite costs."""
    if why := draft.no_restore_route():
        return Skip(why)
    if draft.catalog.request.remote or not draft.catalog.request.can_call:
        return Skip("this request's history cannot be edited restorably")
    old = [each for evictions, _ in candidates(draft, costs_of(draft), KEEP) for each in evictions if each.saved > 0]
    return remove(draft, old, "evict_by_age", f"older than {KEEP} rounds") if old else Skip("no result is old")


def token_only(rules: Sequence[Rule]) -> tuple[Rule, ...]:
    priced = (clear_on_server, avoid_price_step)
    return tuple(evict_by_age if rule is evict_by_price else rule for rule in rules if rule not in priced)


TOKEN_ONLY = token_only(RULES)
