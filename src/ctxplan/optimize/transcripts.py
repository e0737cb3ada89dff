"""A client whose prompts are shrunk compacts late, so the history that it wants summarised can outgrow the window."""

from bisect import bisect_right

from msgspec.structs import replace

from ctxplan.core.blocks import Role
from ctxplan.core.layout import Action, Rendering
from ctxplan.core.tokens import estimate
from ctxplan.core.trace import Decision
from ctxplan.optimize.draft import Change, Draft, Skip
from ctxplan.optimize.pressure import desperate, most_tokens
from ctxplan.plan.transcripts import abridge, parts

_KEEPS = [2 * round(60 * 1.2**step) for step in range(50)]  # characters


def abridge_transcript(draft: Draft) -> Change | Skip:
    """Nothing is stored: the request has no restore route, and a result's policy cannot be told from its quotation."""
    if draft.catalog.rounds or not desperate(draft):
        return Skip("no flattened transcript overfills the window")
    block = max(draft.catalog.history, key=lambda each: each.tokens)
    if block.role is not Role.USER or block.opaque or not parts(block.text):
        return Skip("what fills the window is the user's own words")
    room = most_tokens(draft) - draft.rendered.tokens + block.tokens
    keep = _KEEPS[max(0, bisect_right(_KEEPS, room, key=lambda keep: estimate(abridge(block.text, keep))) - 1)]
    if (after := estimate(abridge(block.text, keep))) >= estimate(block.text):
        return Skip("the transcript's parts are short already")
    rendering = Rendering(Action.ABRIDGE, "abridge_transcript", str(keep))
    detail = f"each reply and result keeps {keep:,} characters"
    decision = Decision(rendering.rule, "abridge", "a flattened transcript", block.tokens, after, detail=detail)
    layout = replace(draft.layout, renderings=draft.layout.renderings | {block.id: rendering})
    return Change(layout, "too large for the window", (decision,))
