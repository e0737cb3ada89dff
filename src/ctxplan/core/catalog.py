"""The catalog of a request: its history as the model knows it, divided into rounds."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Struct

from ctxplan.core.blocks import MODEL_ROLES, Block, Role, digest
from ctxplan.core.request import RESTORE_TOOL, Request

_WRAPPER = re.compile(
    r"""\s*(?:<|\{\s*"|\[|\#+\ )?(?:[a-z]+[ _])?
        (observation|output|result|response|return_?code|exit[ _]?code|stdout)s?
        (?:>|"|\]|:|\ of\b|\ for\b|\ from\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_ACTION = re.compile(r"```|</\w+>|^\s*Action\b|\"commands?\"", re.MULTILINE)
_LEAST_OBSERVATIONS = 3


class Round(Struct, frozen=True, gc=False):
    """One reply of the model, and the results that answer it."""

    key: str
    index: int
    start: int
    end: int
    """With `start`, its place in the history."""
    action: tuple[Block, ...]
    results: tuple[Block, ...]
    turn: int
    """How many times the user had spoken before it."""

    @property
    def serves_program(self) -> bool:
        """Whether its results go to code that the provider is running, which takes nothing but them, as they are."""
        return any(block.role is Role.CALL and block.opaque for block in self.action)

    @property
    def whole(self) -> bool:
        """Whether it can leave without breaking a pair, or taking along something that we do not understand."""
        calls = {block.call_id for block in self.action if block.role is Role.CALL}
        answered = {block.call_id for block in self.results if block.role is Role.RESULT}
        return calls == answered and not any(block.opaque for block in self.action + self.results)


class Catalog(Struct, frozen=True):
    request: Request
    history: tuple[Block, ...]
    """The client's history, with the hidden rounds back in it."""
    rounds: tuple[Round, ...]
    text_agent: bool
    """It has no tools, and its observations come as user messages."""

    @property
    def tools(self) -> list[Block]:
        return [block for block in self.request.head if block.role is Role.TOOL]

    @property
    def program_waits(self) -> bool:
        return bool(self.rounds) and self.rounds[-1].serves_program

    @property
    def client_restores(self) -> str:
        """The name under which the client itself offers the restore tool, if it does."""
        return next((tool.name for tool in self.tools if tool.name.endswith(RESTORE_TOOL)), "")


def make_catalog(request: Request, history: tuple[Block, ...]) -> Catalog:
    has_tools = any(block.role is Role.TOOL for block in request.head)
    observations = frozenset[str]() if has_tools else _observations(history)
    return Catalog(request, history, _rounds(history, observations), bool(observations))


def reply_end(history: Sequence[Block], start: int) -> int:
    """Where the run of the model's own blocks that begins at `start` ends."""
    end = start
    while end < len(history) and history[end].role in MODEL_ROLES:
        end += 1
    return end


def _rounds(history: tuple[Block, ...], observations: frozenset[str]) -> tuple[Round, ...]:
    rounds: list[Round] = []
    at, turn, spoke = 0, 0, False
    while at < len(history):
        end = middle = reply_end(history, at)
        if middle == at:
            spoke = spoke or (history[at].role is Role.USER and _is_speech(history[at]))
            at += 1
            continue
        while end < len(history) and (history[end].role is Role.RESULT or history[end].id in observations):
            end += 1
        turn, spoke = turn + spoke, False
        ids = [block.id for block in history[at:end] if block.role is not Role.THINKING]
        key = digest(*ids or [history[at].id])
        rounds.append(Round(key, len(rounds), at, end, history[at:middle], history[middle:end], turn))
        at = end
    return tuple(rounds)


def _is_speech(block: Block) -> bool:
    """A client's reminders come in the user's voice, but start no turn."""
    return bool(block.text) and not (block.text.startswith("<system-reminder>") and block.text.rstrip().endswith(">"))


def _observations(history: Sequence[Block]) -> frozenset[str]:
    """User messages that answer an action, in a wrapper that the conversation uses round after round."""
    wrapped = {
        block.id: match[0].strip().lower()
        for before, block in pairwise(history)
        if block.role is Role.USER
        and before.role is Role.ASSISTANT
        and (match := _WRAPPER.match(block.text))
        and _ACTION.search(before.text)
    }
    counts = Counter(wrapped.values())
    return frozenset(id for id, wrapper in wrapped.items() if counts[wrapper] >= _LEAST_OBSERVATIONS)
