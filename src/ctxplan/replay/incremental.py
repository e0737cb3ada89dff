"""The catalog and the rendering of a request that extends another, from the other's and from what is new.

Both start afresh at any round that is shown, so the engine's own functions need to see only the end of the history.
"""

import dataclasses

from msgspec.structs import replace

from ctxplan.bind import bind
from ctxplan.bind.facts import RoundFacts
from ctxplan.core.catalog import Catalog, Round, make_catalog
from ctxplan.core.layout import Layout
from ctxplan.core.request import Request
from ctxplan.core.settings import Protect
from ctxplan.plan.render import Rendered, render


@dataclasses.dataclass(frozen=True)
class Extension:
    catalog: Catalog
    tail: Catalog | None = None
    """From the earlier request's last round on. None where the catalog was made afresh."""

    def facts(self, earlier: tuple[RoundFacts, ...], rules: Protect) -> tuple[RoundFacts, ...]:
        return earlier[:-1] + bind(self.tail, rules).facts if self.tail else bind(self.catalog, rules).facts


def extend(earlier: Catalog | None, request: Request) -> Extension:
    # Without tools, what counts as a round depends on the whole history.
    if not (earlier and earlier.rounds and earlier.tools):
        return Extension(make_catalog(request, request.history))
    last = earlier.rounds[-1]
    tail = make_catalog(request, request.history[last.start :])
    rounds = earlier.rounds[:-1] + tuple(_shifted(round, last) for round in tail.rounds)
    return Extension(replace(tail, history=request.history, rounds=rounds), tail)


def _shifted(round: Round, by: Round) -> Round:
    places = {"start": round.start + by.start, "end": round.end + by.start}
    return replace(round, index=round.index + by.index, turn=round.turn + by.turn, **places)


def render_after(sent: Rendered | None, extension: Extension, layout: Layout) -> Rendered:
    """`sent` is the earlier request under the same layout."""
    if sent and extension.tail and (cut := sent.places.get(extension.tail.history[0].id)) is not None:
        tail, kept = render(extension.tail, layout), cut - len(sent.head)
        if len(tail.head) == len(sent.head):
            places = sent.places | {id: place + kept for id, place in tail.places.items()}
            return dataclasses.replace(tail, history=sent.history[:kept] + tail.history, places=places)
    return render(extension.catalog, layout)
