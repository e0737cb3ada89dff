"""What stands in the place of removed text: enough to go on, or to know what to restore."""

import re
from collections.abc import Iterable, Mapping

from ctxplan.bind.facts import ResultFacts, RoundFacts, arguments
from ctxplan.core.blocks import Block, Role
from ctxplan.core.catalog import Round
from ctxplan.optimize.draft import clip, subject
from ctxplan.reducers import outcome

NAME_TOKENS = 5
MARKER_TOKENS = 42  # of a result's marker with its framing, before the names
LINE_TOKENS = 36  # of a line in a digest, before the names
_OPEN, _CLOSE = "<system-reminder>", "</system-reminder>"
_LONGEST_REMINDER = 4000


def name_budget(tokens: int) -> int:
    """How many names a text of this size may leave behind."""
    return min(80, 4 + tokens // 40)


def pick_names(found: Mapping[str, int], in_view: set[str], most: int) -> list[str]:
    """The names most worth keeping of those that would otherwise leave the prompt. They then count as in view."""
    leaving = [name for name in found if name not in in_view]
    chosen = set(sorted(leaving, key=lambda name: -found[name] / len(name) ** 0.5)[:most])
    in_view |= chosen
    return [name for name in leaving if name in chosen]


def reminders(text: str) -> list[str]:
    """What a client has added to a result for the model's attention."""
    pieces = (piece[:_LONGEST_REMINDER].partition(_CLOSE) for piece in text.split(_OPEN, 20)[1:])
    return [inside.strip() for inside, closed, _ in pieces if closed]


def quoted_reminders(text: str, in_view: set[str]) -> list[str]:
    """Any web page can imitate a reminder, so one is kept only as a quotation."""
    new = [reminder for reminder in dict.fromkeys(reminders(text)) if reminder not in in_view]
    in_view.update(new)
    return ["The result included: " + re.sub(r"(?m)^", "> ", reminder) for reminder in new]


def preview_notice(facts: ResultFacts, ref: str, tool: str, names: list[str]) -> str:
    mentions = f" Omitted lines mention: {' '.join(names)}" if names else ""
    return f"[ctxplan: a preview of {facts.lines} lines. The original is intact: {tool}(ref={ref}).{mentions}]"


def marker(result: Block, facts: ResultFacts, ref: str, tool: str, in_view: set[str]) -> str:
    """In place of an evicted result, whose call stays in view."""
    names = pick_names(facts.names, in_view, name_budget(result.tokens))
    what = f"{facts.lines} lines" + (f" and {len(result.attachments)} attachments" if result.attachments else "")
    details = _joined(_outcome(result, facts), "Mentions: " + " ".join(names) if names else "")
    text = f"[ctxplan removed {what}, intact at {tool}(ref={ref}){'. ' if details else ''}{details}]"
    return "\n".join([text, *quoted_reminders(result.text, in_view)])


def result_line(result: Block, facts: ResultFacts, ref: str, in_view: set[str]) -> str:
    """For a result that the provider clears, leaving a bare placeholder."""
    names = pick_names(facts.names, in_view, name_budget(result.tokens))
    line = _joined(f"{ref} {subject(facts)}", _outcome(result, facts), " ".join(names))
    return "\n".join([line, *quoted_reminders(result.text, in_view)])


def round_line(round: Round, facts: RoundFacts, ref: str, in_view: set[str], terse: bool = False) -> str:
    """A folded round in its digest: what was done, how it ended, and the names that it held."""
    pairs = list(zip(round.results, facts.results, strict=True))
    done = [_joined(subject(known, 70), _outcome(result, known), glue=" → ") for result, known in pairs]
    words = " ".join(" ".join(block.text[:600] for block in round.action if block.role is Role.ASSISTANT).split())
    texts = [(facts.names, sum(block.tokens for block in round.action)), *((k.names, r.tokens) for r, k in pairs)]
    names = [name for found, size in texts for name in pick_names(found, in_view, 0 if terse else name_budget(size))]
    line = _joined(f"{ref} " + ("; ".join(done) or f"replied: {clip(words, 240)}"), " ".join(names))
    return "\n".join([line, *(quote for result, _ in pairs for quote in quoted_reminders(result.text, in_view))])


def transcript(round: Round) -> str:
    """A round as it is stored and restored."""
    return "\n".join(line for block in round.action + round.results for line in _transcribed(block))


def _transcribed(block: Block) -> Iterable[str]:
    if block.role is Role.CALL:
        return [f"[call: {block.name}]", *(f"{name}: {value}" for name, value in arguments(block))]
    if block.role is Role.THINKING:
        return []
    return ["[reply]" if block.role is Role.ASSISTANT else "[error]" if block.error else "[result]", block.text]


def _outcome(result: Block, facts: ResultFacts) -> str:
    """Errors that source code only mentions are no outcome."""
    told = " ".join(outcome(result.text).split()) if facts.kind != "code" or result.error else ""
    return told or ("error" if result.error else "")


def _joined(*parts: str, glue: str = " | ") -> str:
    return glue.join(filter(None, parts))
