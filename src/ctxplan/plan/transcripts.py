"""A conversation that a client has flattened into one message, as some do when they ask for a summary."""

import re

_STYLES = (
    re.compile(r"^(\[(?:User|System|Synthetic|Skill|Assistant|Tool|Shell)\b[^\]\n]{0,60}\]: )", re.MULTILINE),
    re.compile(r"^((?:Human|User|System|AI|Assistant|Tool): )", re.MULTILINE),
)
_RESULT = re.compile(r"\[?Tool")
_AGENT = re.compile(r"\[?(?:Assistant|AI|Tool|Shell)")
_LEAST_RESULTS = 3
_GAP = "\n[ctxplan left out {:,} characters]\n"


def parts(text: str) -> list[str]:
    """The opening, then each speaker's label and words in turn. Nothing, unless it is an agent's transcript."""
    splits = (style.split(text) for style in _STYLES)
    return next((each for each in splits if len(list(filter(_RESULT.match, each[1::2]))) >= _LEAST_RESULTS), [])


def abridge(text: str, keep: int) -> str:
    """Cuts what the model and its tools said to `keep` characters each. The last part may hold the client's request."""
    pieces = parts(text)
    for at in range(2, len(pieces) - 1, 2):
        words = pieces[at]
        if _AGENT.match(pieces[at - 1]) and len(words) > keep + len(_GAP):
            pieces[at] = words[: keep // 2] + _GAP.format(len(words) - keep) + words[-keep // 2 :]
    return "".join(pieces) or text
