"""The long cache lifetime, bought call by call where a pause is likely enough to pay for it.

A provider charges the higher price only for what a call writes, yet the entry covers the whole prompt. So a call
that writes little is a cheap moment to insure it all, and a spare marker holds that entry through dearer ones.
"""

from msgspec.structs import replace

from ctxplan.core.layout import Marker
from ctxplan.core.request import Feature
from ctxplan.optimize.costs import costs_of, dollars
from ctxplan.optimize.draft import Change, Draft, Skip
from ctxplan.optimize.markers import client_markers, long_entry

COVER = 3  # calls for which an entry is likely to be the newest long one


def choose_lifetime(draft: Draft) -> Change | Skip:
    profile, markers = draft.snapshot.profile, _markers(draft)
    if not (markers and profile.cache == "markers" and profile.long_lifetime and draft.allows(Feature.LONG_LIFETIME)):
        return Skip("there is no longer lifetime to choose")
    if markers[-1].lifetime >= profile.long_lifetime:
        return Skip("the client has chosen the long lifetime")
    held = long_entry(draft) if any(marker.end == long_entry(draft) for marker in markers) else 0
    ends, costs, chance = draft.rendered.ends, costs_of(draft), draft.snapshot.pause_chance
    exposed, written = (ends[markers[-1].end] - ends[place] for place in (held, draft.entries[-1]))
    loss = COVER * chance * exposed * (costs.write - costs.read)
    premium = max(0, written) * (costs.long_write - costs.write)
    sums = f"an hour for {draft.size(exposed)} costs {dollars(premium)}, and should save {dollars(loss)}"
    end = markers[-1].end if loss > premium else held
    if not end:
        return Skip(sums if chance else "no pause has outlasted the short lifetime")
    # Longer lifetimes must come first.
    longer = tuple(Marker(each.end, profile.long_lifetime) if each.end <= end else each for each in markers)
    return Change(replace(draft.layout, markers=longer), sums if loss > premium else f"held the last one; {sums}")


def _markers(draft: Draft) -> tuple[Marker, ...]:
    return draft.layout.markers or tuple(Marker(*marker) for marker in sorted(client_markers(draft).items()))
