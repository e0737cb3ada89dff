"""Terminal noise: colours, cursor movement and progress bars that redraw their line."""

import re

from ctxplan.reducers.signs import ERROR

_ESCAPE = re.compile(r"\x1b(?:\[[0-?]{0,40}[ -/]?[@-~]|\][^\x07\x1b\n]{0,400}(?:\x07|\x1b\\)|\([B0]|[78=>M])")


def plain(text: str) -> str:
    """The text without its noise, line for line."""
    if "\x1b" in text:
        text = _ESCAPE.sub("", text)
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if "\r" in text:
        text = "\n".join(_last_drawn(line) if "\r" in line else line for line in text.split("\n"))
    return text


def _last_drawn(line: str) -> str:
    *earlier, last = [state for state in line.split("\r") if state.strip()] or [""]
    if not earlier:
        return last
    errors = [state for state in earlier if ERROR.search("\n" + state)][:2]
    return " ".join([*errors, f"[… {len(earlier) - len(errors)} redraws omitted]", last])
