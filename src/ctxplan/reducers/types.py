"""What a reducer is given, and what it gives back."""

import msgspec
from msgspec import Struct


class Origin(Struct, frozen=True):
    """The call that produced a text. For an agent without native tools, `arguments` is its whole message."""

    tool: str = ""
    arguments: str = ""


class Wrapper(Struct, frozen=True):
    """What an agent put around a tool's output."""

    before: str = ""
    after: str = ""
    quoted: bool = False  # the output is a JSON string

    def around(self, inner: str) -> str:
        return self.before + (msgspec.json.encode(inner).decode() if self.quoted else inner) + self.after


class Preview(Struct, frozen=True):
    """A shorter stand-in for a tool's output."""

    kind: str
    body: str
    wrapper: Wrapper = Wrapper()

    def render(self, notice: str) -> str:
        """The body and then the notice, inside the original's wrapper."""
        return self.wrapper.around(f"{self.body}\n{notice}" if notice else self.body)
