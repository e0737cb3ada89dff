"""The cost model behind every decision. Sums are in dollars, and sizes in estimated tokens."""

from msgspec import Struct

from ctxplan.core.cache import entry_before
from ctxplan.optimize.draft import Draft
from ctxplan.optimize.modes import APPETITES

RESTORE_CALL = 60  # tokens that the model writes to fetch something back
RESTORED_STAY = 15  # calls for which that then stays in the prompt


class Costs(Struct, frozen=True):
    read: float
    write: float
    output: float
    """Prices for one estimated token."""
    calls_left: int
    extra_call: float
    """One more model call to fetch something back, with the mode's penalty for having needed it."""

    def keeping(self, tokens: float, calls: float) -> float:
        """To write tokens now, and read them on later calls."""
        return tokens * (self.write + self.read * calls)

    def miss(self, tokens: int) -> float:
        """To find that a removed block of this size is needed after all."""
        return self.extra_call + self.keeping(tokens, RESTORED_STAY)


def costs_of(draft: Draft) -> Costs:
    profile, unit = draft.snapshot.profile, draft.plan.token_scale / 1e6
    if 0 < profile.step_at < draft.tokens:
        unit *= profile.step_input
    read, output = profile.read_price * unit, profile.output_price * unit
    penalty = APPETITES[draft.snapshot.settings.mode].miss_penalty * read
    extra_call = draft.rendered.tokens * read + RESTORE_CALL * output + penalty
    return Costs(read, profile.write_price * unit, output, draft.plan.calls_left, extra_call)


def rewritten(draft: Draft, place: int) -> int:
    """The tokens that would be written instead of read, if the block at `place` changed."""
    ends, entries = draft.rendered.ends, draft.entries
    return ends[entries[-1]] - ends[entry_before(entries, place)]


def rewrite_cost(draft: Draft, costs: Costs, place: int, keeps_thinking: bool = False) -> float:
    """The price of changing the block at `place`: the cache after it, and any thinking that is bound to it."""
    thinking = 0 if keeps_thinking else sum(draft.rendered.blocks[at].tokens for at in draft.thinking if at >= place)
    return rewritten(draft, place) * (costs.write - costs.read) + thinking * costs.output


def dollars(amount: float) -> str:
    return f"${amount:.2f}" if abs(amount) >= 0.1 else f"${amount:.4f}"


def thousands(tokens: float) -> str:
    return f"{tokens / 1000:.0f}k" if tokens >= 9500 else f"{tokens / 1000:.1f}k"
