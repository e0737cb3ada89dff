"""How a request is recognised: by its history, as git recognises commits, and never by a session id."""

import hashlib
from collections.abc import Sequence

from ctxplan.core.blocks import MODEL_ROLES, Block, Role, digest

_UNIQUE_ID = 12  # characters; shorter call ids, such as "call_0", recur across conversations


def prefix_keys(space: str, history: Sequence[Block]) -> dict[int, str]:
    """The chained hash of each prefix that could have been a request, by its length.

    System text and thinking are left out, because clients change and drop them in mid-run.
    """
    chain, keys = hashlib.sha256(space.encode()), {}
    for length, block in enumerate(history, 1):
        if block.role is not Role.SYSTEM and block.role is not Role.THINKING:
            chain.update(block.id.encode())
        if block.role not in MODEL_ROLES or length == len(history):
            keys[length] = chain.hexdigest()[:24]
    return keys


def newest_reply(history: Sequence[Block]) -> int | None:
    """Where the model's latest reply starts."""
    start = next((at for at in range(len(history) - 2, -1, -1) if _ends_reply(history, at)), None)
    while start and history[start - 1].role in MODEL_ROLES:
        start -= 1
    return start


def _ends_reply(history: Sequence[Block], at: int) -> bool:
    return history[at].role in MODEL_ROLES and history[at + 1].role not in MODEL_ROLES


def reply_key(space: str, history: Sequence[Block], reply: Sequence[Block]) -> str:
    """Names a reply by its call ids, which no client changes. Failing those, by its text and its conversation."""
    calls = [block.call_id for block in reply if block.role is Role.CALL]
    if calls and min(map(len, calls)) >= _UNIQUE_ID:
        return digest(space, *calls)
    opening = next((block.id for block in history if block.role is Role.USER), "")
    words = "".join(block.text for block in reply if block.role is Role.ASSISTANT).split()
    return digest(space, opening, "".join(words), *(block.name for block in reply if block.role is Role.CALL))


def thinking_key(space: str, reply: Sequence[Block]) -> str | None:
    """Names a reply by its signed thinking. That tells twins apart, and outlasts a summary of all that came before."""
    thinking = [block.id.partition(".")[0] for block in reply if block.role is Role.THINKING]
    return digest(space, reply_key(space, (), reply), *thinking) if thinking else None
