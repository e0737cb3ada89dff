"""Token counts as a provider bills them."""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace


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

    @classmethod
    def of(cls, counts: Iterable[int]) -> "Usage":
        """In the order of `counts`. Those at the end may be left out."""
        return replace(cls(), **dict(zip(cls.__struct_fields__, counts, strict=False)))

    @property
    def counts(self) -> tuple[int, ...]:
        return self.prompt, self.read, self.written, self.written_long, self.output, self.thinking

    @property
    def fresh(self) -> int:
        return self.prompt - self.read - self.written
