"""What each mode is willing to risk."""

from msgspec import Struct

from ctxplan.core.settings import Mode


class Appetite(Struct, frozen=True):
    reduce_above: int
    """The size, in tokens, from which a new result gets a preview."""
    preview: int
    """The size of that preview."""
    miss_penalty: int
    """What lacking a piece of evidence is held to cost beyond fetching it back, in tokens read from the cache.

    Savings come in the same unit, so a mode takes about the same risks at any price.
    """


APPETITES = {
    Mode.CONSERVATIVE: Appetite(reduce_above=4000, preview=1500, miss_penalty=1_500_000),
    Mode.BALANCED: Appetite(reduce_above=2000, preview=700, miss_penalty=460_000),
    Mode.AGGRESSIVE: Appetite(reduce_above=1200, preview=450, miss_penalty=170_000),
}
