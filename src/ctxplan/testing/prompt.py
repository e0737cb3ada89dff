"""What the model sees, in one form for every protocol."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["tool", "system", "user", "assistant", "thinking", "call", "result", "other"]


@dataclass(frozen=True, slots=True)
class Block:
    """One piece of a prompt. Two blocks are equal when the model cannot tell them apart; cache markers never count."""

    kind: Kind
    text: str  # for a tool its definition, and for a call its arguments
    call_id: str | None = None
    name: str | None = None  # of the tool, or the wire type of an "other" block
    tokens: int = 0
    digest: str = ""  # also covers what the text leaves out, such as image data and error flags


@dataclass(frozen=True)
class Prompt:
    """A request after the provider's own edits: stored history added, results cleared and stale thinking dropped."""

    protocol: str  # "anthropic", "chat", "responses" or "gemini"
    model: str
    tools: tuple[str, ...] = ()
    blocks: tuple[Block, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(block.text for block in self.blocks)

    @property
    def tokens(self) -> int:
        return sum(block.tokens for block in self.blocks)

    def of(self, *kinds: Kind) -> tuple[Block, ...]:
        """The blocks of these kinds, in order."""
        return tuple(block for block in self.blocks if block.kind in kinds)

    def extends(self, earlier: "Prompt") -> bool:
        """Whether this prompt begins with all of an earlier one."""
        return self.blocks[: len(earlier.blocks)] == earlier.blocks
