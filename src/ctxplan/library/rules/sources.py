"""Rules that bring the catalog's sources into the layout."""

from collections.abc import Iterator

from msgspec.structs import replace

from ctxplan.core.layout import Action, Rendering
from ctxplan.library.values import LABELLED
from ctxplan.optimize import lose_thinking
from ctxplan.optimize.draft import Change, Draft, Skip
from ctxplan.optimize.stabilise import note_stays, with_note

_WITHDRAWN = "[No longer current.]"
_REPLACES = "[What follows replaces any earlier text from its source.]\n"


def open_epoch(draft: Draft) -> Change | Skip:
    """A latched value that has changed is sent at once, whatever that costs the cache and the signed thinking."""
    extras, blocks = draft.catalog.request.extras, draft.rendered.blocks
    if draft.snapshot.previous is None:
        return Skip("nothing was sent before")
    latched = {block.id for block in extras.tools + extras.system + extras.opening}
    sent = draft.snapshot.layout.head + draft.snapshot.layout.history
    end = len(draft.rendered.head) + len(extras.opening)
    new = any(block.id in latched and block.id not in sent for block in blocks[:end])
    gone = bool(extras.invalidated) and draft.intact <= end and draft.intact < len(sent)
    if not (new or gone):
        return Skip("the latched values are as they were sent")
    layout = replace(draft.layout, epoch=draft.layout.epoch + 1)
    if draft.thinking:
        layout = lose_thinking(layout, [blocks[at].id for at in draft.thinking])
    return Change(layout, f"{', '.join(extras.invalidated) or 'a latched source'} changed")


def store_spills(draft: Draft) -> Change | Skip:
    """A rendering under its own ref puts a spill among what a restore's query searches."""
    new = tuple(spill for spill in draft.catalog.request.extras.spills if spill.ref not in draft.layout.renderings)
    if not new:
        return Skip("no source has newly spilled")
    added = {spill.ref: Rendering(Action.REDUCE, "fit_sources", ref=spill.ref) for spill in new}
    layout = replace(draft.layout, renderings=draft.layout.renderings | added)
    kept = tuple(replace(spill, keep_days=draft.snapshot.settings.artifacts.keep_days) for spill in new)
    return Change(layout, f"stored {', '.join(spill.source for spill in new)}", artifacts=kept)


def append_sources(draft: Draft) -> Change | Skip:
    """Where a note has to stay, add the values that are new, and withdraw those that have gone."""
    if not note_stays(draft):
        return Skip("turn values follow the last cache marker, and are not kept")
    notes, layout = draft.catalog.request.extras.notes, draft.layout
    current = {note.text.partition("\n")[0]: note.text for note in notes if not note.never_cache}
    shown = {match[1]: match[0] for note in notes_in_view(draft) for match in LABELLED.finditer(note)}
    withdrawn = {tag: f"{tag}\n{_WITHDRAWN}\n</source>" for tag in shown if tag not in current and "pinned:" not in tag}
    new = [text for tag, text in withdrawn.items() if shown[tag] != text]
    remote = draft.catalog.request.remote  # its first request's opening is out of sight
    new += [_REPLACES * (remote or tag in shown) + text for tag, text in current.items() if shown.get(tag) != text]
    reasons = [f"{len(new)} values changed"] * bool(new)
    if new:
        layout = with_note(draft, layout, "\n".join(new))
    if draft.snapshot.profile.binds_thinking and any(note.never_cache for note in notes):
        layout = replace(layout, drops_thinking=True)
        reasons.append("thinking that follows a value which is never cached will be dropped")
    return Change(layout, "; ".join(reasons)) if reasons else Skip("no turn value has changed")


def notes_in_view(draft: Draft) -> Iterator[str]:
    notes = draft.layout.notes
    if draft.catalog.request.remote:
        return iter(notes.values())
    return (notes[id] for id in draft.rendered.places if id in notes)
