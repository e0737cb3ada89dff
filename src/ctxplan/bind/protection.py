"""Which results are never reduced or evicted."""

import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from ctxplan.core.blocks import Block
from ctxplan.core.settings import Protect

# These tools return the user's answers, or instructions that the user installed.
_INSTRUCTION_TOOLS = frozenset(
    [
        "askuserquestion",
        "ask_user",
        "ask_followup_question",
        "question",
        "request_user_input",
        "skill",
        "activate_skill",
        "exitplanmode",
        "exit_plan_mode",
    ]
)
_DENIAL = re.compile(
    r"user (doesn't|does not|did not) (want|allow|approve)|user (has )?(rejected|denied|declined|refused)"
    r"|(rejected|denied|declined|cancell?ed|interrupted|blocked) by (the )?(user|policy|a hook)"
    r"|permission (to use|for this) .{0,200}denied|requested permissions? to|user has specified a rule"
    r"|requires approval|user (has )?answered|hook error",
    re.IGNORECASE,
)
_WORD = re.compile(r"[^\s\"'`=,;:|&<>()]+")


def protection(result: Block, tool: str, arguments: Sequence[str], rules: Protect) -> str:
    """Why the result is protected, or nothing if it is not."""
    if result.opaque:
        return "content that ctxplan does not understand"
    if tool.lower() in _INSTRUCTION_TOOLS:
        return "the user's instructions"
    if _DENIAL.search(result.text, 0, 400):
        return "a permission denial"
    if matches(tool, (), rules.tools, ()):
        return "protect.tools"
    return "protect.paths" if matches(tool, arguments, (), rules.paths) else ""


def matches(tool: str, arguments: Sequence[str], tools: Sequence[str], paths: Sequence[str]) -> bool:
    """Whether a call is of one of these tools, or names one of these paths."""
    named = any(fnmatchcase(tool, pattern) for pattern in tools)
    return named or any(_matches(path, pattern) for pattern in paths for path in _paths(arguments))


def _paths(arguments: Sequence[str]) -> Iterator[str]:
    for value in arguments:
        opening = value[:2000].replace("\\", "/")
        yield opening  # a path may hold spaces
        yield from _WORD.findall(opening)


def _matches(path: str, pattern: str) -> bool:
    """A relative pattern matches at any depth, since agents use absolute and relative paths alike."""
    return (
        fnmatchcase(path, pattern)
        or fnmatchcase(path, f"*/{pattern.removeprefix('**/')}")
        or fnmatchcase(f"/{path}", pattern)
    )
