"""The guards on what an agent finds as it runs: items expire, are de-duplicated and are capped. Pure."""

from collections.abc import Sequence

from msgspec import Struct

from ctxplan.library.sources import Spec, make_spec

FOUND = make_spec({"id": "found", "tier": "emergent"})
"""Where `Session.add` puts an item unless it is told otherwise."""


class Item(Struct, frozen=True):
    text: str
    seen: int
    """The call for which it was last found."""


def admit(spec: Spec, pool: Sequence[Item], found: Sequence[str], call: int) -> tuple[Item, ...]:
    """The items for this call, newest first. One that is found again keeps its wording, and lives on."""
    known = {_gist(item.text): item.text for item in pool}
    items: dict[str, Item] = {}
    for item in [*(Item(known.get(_gist(text), text), call) for text in found), *pool]:
        if call < item.seen + spec.expires_after:
            items.setdefault(_gist(item.text), item)
    return tuple(items.values())[: spec.max_items]


def _gist(text: str) -> str:
    return " ".join(text.split())
