"""From a draft to the request that is sent."""

from collections.abc import Sequence

from ctxplan.core.blocks import Block, Role, own_text
from ctxplan.core.layout import Action
from ctxplan.core.request import Feature, Message, Prompt, Request
from ctxplan.dialects.base import Dialect
from ctxplan.execute.wire import with_body
from ctxplan.optimize.draft import Draft
from ctxplan.optimize.markers import client_markers
from ctxplan.optimize.stabilise import passing_note


def compile_prompt(draft: Draft) -> Prompt:
    """The final blocks: with their markers, and with the note that is not kept."""
    rendered, lifetimes = draft.rendered, {marker.end: marker.lifetime for marker in draft.layout.markers}
    theirs = client_markers(draft)
    if not draft.allows(Feature.MARKERS):
        lifetimes = theirs
    blocks = [block.with_marker(lifetimes.get(end, 0)) for end, block in enumerate(rendered.blocks, 1)]
    if note := passing_note(draft):
        blocks.insert(rendered.note_at, own_text(Role.USER, note))
    head, history = tuple(blocks[: len(rendered.head)]), tuple(blocks[len(rendered.head) :])
    keep = _results_to_keep(draft)
    added = {
        Feature.TOOLS: draft.layout.restore_tool and not (draft.catalog.tools or draft.snapshot.layout.restore_tool),
        Feature.MARKERS: lifetimes.keys() != theirs.keys(),
        Feature.LONG_LIFETIME: max(lifetimes.values(), default=0)
        > max(draft.snapshot.profile.lifetime, *theirs.values(), 0),
        Feature.CLEARING: keep is not None,
        Feature.DROP_THINKING: draft.layout.drops_thinking,
    }
    features = {feature for feature, used in added.items() if used and draft.allows(feature)}
    edited = features or not _same(head + history, draft.catalog.request)
    if edited and draft.allows(Feature.STREAM_USAGE):
        features.add(Feature.STREAM_USAGE)
    return Prompt(head, history, frozenset(features), keep or 0)


def _results_to_keep(draft: Draft) -> int | None:
    """So many that the provider clears exactly what the layout says, however the history has grown."""
    renderings, places = draft.layout.renderings, draft.rendered.places
    results = [
        block.id for block in reversed(draft.catalog.history) if block.role is Role.RESULT and block.id in places
    ]
    return next((n for n, id in enumerate(results) if id in renderings and renderings[id].action is Action.CLEAR), None)


def _same(blocks: Sequence[Block], request: Request) -> bool:
    theirs = request.head + request.history
    return len(blocks) == len(theirs) and all(
        ours.wire is block.wire and not ours.edited and ours.marker == block.marker
        for ours, block in zip(blocks, theirs, strict=True)
    )


def write_request(dialect: Dialect, message: Message, draft: Draft, prompt: Prompt) -> Message:
    """An unedited request goes on byte for byte."""
    request = draft.catalog.request
    if not prompt.features and _same(prompt.head + prompt.history, request):
        return message
    message = Message(message.path, dialect.headers(message.headers, prompt), b"")
    return with_body(message, dialect.write(request, prompt, draft.snapshot.profile))
