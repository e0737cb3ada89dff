"""What the agent has done with each earlier text: what it quoted, which files it went back to, where its tasks end."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from ctxplan.bind.facts import RoundFacts
from ctxplan.bind.names import lines, names
from ctxplan.core.blocks import Block, Role, total
from ctxplan.core.catalog import Catalog, Round
from ctxplan.core.memo import Memo

_BRIEF = 400  # characters; a shorter message is taken for a follow-up
_PROBATION = 3  # replies that must leave the earlier work alone before it counts as finished
_LOOK_BACK = 4  # rounds that a request may be ahead of the last one that was followed

Piece = str | int  # a name, or the hash of a line


class Standing(Struct, frozen=True, gc=False):
    """One text, a reply or a result. Each line and name counts for the newest text that holds it."""

    round: int
    kind: str
    tokens: int
    lines: int
    names: int
    recurring: float
    """The share of its lines and names that had been seen before."""
    quoted: int
    """The last round whose reply took something from it."""
    touched: int
    """The last round whose call named one of its files."""


class Uses(Struct, frozen=True):
    standings: tuple[Standing, ...]
    starts: tuple[int, ...]
    """Where in `standings` each round's reply stands. Its results follow."""
    briefed: int
    """The first round after the user last set a new task."""
    finished: int
    """The rounds before this one belong to finished tasks."""

    @property
    def now(self) -> int:
        return len(self.starts) - 1

    def of(self, round: Round, result: int | None) -> Standing:
        return self.standings[self.starts[round.index] + (0 if result is None else result + 1)]


@dataclass
class Tracker:
    """Follows a conversation round by round."""

    standings: list[Standing] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)
    holders: dict[Piece, int] = field(default_factory=dict)
    given: set[Piece] = field(default_factory=set)
    """What the user has said, which always stays in view."""
    by_file: dict[str, list[int]] = field(default_factory=dict)
    heard: set[str] = field(default_factory=set)
    briefed: int = 0
    finished: int = 0
    read: int = 0

    @property
    def uses(self) -> Uses:
        return Uses(tuple(self.standings), tuple(self.starts), self.briefed, self.finished)

    def add(self, catalog: Catalog, round: Round, facts: RoundFacts) -> None:
        for block in catalog.history[self.read : round.start]:
            self._hear(block, round.index)
        self.read = round.end
        self._judge_task(round.index, facts)
        self._note_uses(round.index, facts)
        self.starts.append(len(self.standings))
        self._hold(round.index, "reply", total(round.action), facts.quotable, facts.names)
        for block, known in zip(round.results, facts.results, strict=True):
            for file in known.files:
                self.by_file.setdefault(file, []).extend((self.starts[-1], len(self.standings)))
            self._hold(round.index, known.kind, block.tokens, known.quotable, known.names)

    def _hear(self, block: Block, now: int) -> None:
        """A long message about things that the conversation has not met sets a new task."""
        if block.id in self.heard:
            return
        found = names(block.text)
        known = sum(name in self.holders for name in found)
        if block.role is Role.USER and len(block.text) >= _BRIEF and 2 * known <= len(found):
            self.briefed = now
        self.heard.add(block.id)
        self.given.update(found, lines(block.text))

    def _judge_task(self, now: int, facts: RoundFacts) -> None:
        """A brief was a follow-up after all if the replies to it quote or edit the earlier work."""
        if self.briefed == self.finished:
            return
        first = self.starts[self.briefed] if self.briefed < now else len(self.standings)
        quoted = sum(self.holders.get(line, first) < first for line in facts.quotable - self.given)
        edited = [self.by_file.get(file) for known in facts.results if known.writes for file in known.files]
        if quoted > 1 or any(places and places[-1] < first for places in edited):
            self.briefed = self.finished
        elif now - self.briefed + 1 >= _PROBATION:
            self.finished = self.briefed

    def _note_uses(self, now: int, facts: RoundFacts) -> None:
        taken = (facts.quotable | facts.names.keys()) - self.given
        for at in {self.holders[piece] for piece in taken if piece in self.holders}:
            self.standings[at] = replace(self.standings[at], quoted=now)
        for at in {at for known in facts.results for file in known.files for at in self.by_file.get(file, ())[-60:]}:
            self.standings[at] = replace(self.standings[at], touched=now)

    def _hold(self, now: int, kind: str, tokens: int, quotable: Collection[int], named: Collection[str]) -> None:
        own_lines = [line for line in quotable if line not in self.given]
        own_names = [name for name in named if name not in self.given]
        lost_lines, lost_names = self._take(own_lines), self._take(own_names)
        for at in lost_lines.keys() | lost_names.keys():
            old = self.standings[at]
            self.standings[at] = replace(old, lines=old.lines - lost_lines[at], names=old.names - lost_names[at])
        recurring = (lost_lines.total() + lost_names.total()) / (len(own_lines) + len(own_names) + 1)
        self.standings.append(Standing(now, kind, tokens, len(own_lines), len(own_names), recurring, now, now))

    def _take(self, pieces: Sequence[Piece]) -> Counter[int]:
        """Make the next text their holder. Returns how many each earlier text has lost."""
        lost = Counter([self.holders[piece] for piece in pieces if piece in self.holders])
        self.holders.update(dict.fromkeys(pieces, len(self.standings)))
        return lost


_trackers = Memo[Tracker](capacity=600_000)  # lines and names, at about 100 bytes each


def follow(catalog: Catalog, facts: Sequence[RoundFacts]) -> Uses:
    """A pure function of the history. The memo only spares it the rounds that the last request already had."""
    ids, rounds = tuple([block.id for block in catalog.history]), catalog.rounds
    if not rounds:
        return Tracker().uses
    earlier = (_trackers.take(_key(ids, round)) for round in reversed(rounds[-_LOOK_BACK:]))
    tracker = next(filter(None, earlier), None) or Tracker()
    for round in rounds[len(tracker.starts) :]:
        tracker.add(catalog, round, facts[round.index])
    uses = tracker.uses
    _trackers.put(_key(ids, rounds[-1]), tracker, len(tracker.holders) + len(tracker.given) + len(ids))
    return uses


def _key(ids: tuple[str, ...], round: Round) -> str:
    return f"{round.key}{round.index}:{hash(ids[: round.end])}"
