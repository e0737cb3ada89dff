"""Token counts as a provider bills them."""

from msgspec import Struct


class Usage(Struct, frozen=True, omit_defaults=True):
    prompt: int = 0
    """All input, cached or not."""
    read: int = 0
    written: int = 0
    written_long: int = 0
    """The part of `written` that has the long lifetime."""
    output: int = 0
    """All output, thinking included."""
    thinking: int = 0
    compactions: tuple["Usage", ...] = ()
    """Summaries that the provider wrote during the call, and bills on top."""

    @property
    def fresh(self) -> int:
        return self.prompt - self.read - self.written
