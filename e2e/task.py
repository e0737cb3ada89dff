"""The task that every client is given, and the scripted model that does it.

A script is a generator: it yields the model's turn, and is sent the next prompt.
"""

import re
import threading
from itertools import takewhile

from ctxplan.testing import Failure, ToolCall, Turn

TASK = "Find how many rows were imported at 02:00:46, then raise the limit in every module."
DONE = "Every limit is raised."
RESTORE = "ctxplan_restore"
_REF = re.compile(r"ctx_[0-9a-z]{12}")
_SUMMARY = re.compile(r"summary of (the|this) conversation|CHECKPOINT COMPACTION|<state_snapshot>", re.IGNORECASE)


def rows(night, second=46):
    return 100 + (second * 37 + night * 211) % 900


def write_project(folder, modules=40):
    """Each output stays under 10,000 characters, where the strictest client cuts it."""
    for night in range(4):
        lines = (
            f"2026-03-0{night + 1} 02:{n // 60:02}:{n % 60:02} "
            f"INFO importer stored another batch with {rows(night, n)} rows\n"
            for n in range(135)
        )
        (folder / f"night{night}.log").write_text("".join(lines))
    for module in range(modules):
        functions = (
            f"def price_{module}_{n}(order, rate={n + module}):\n"
            f"    total = sum(line.amount * {n + 2} for line in order.lines_{module})\n"
            f"    return min(LIMIT, total * rate // {n + 7})\n"
            for n in range(50)
        )
        (folder / f"part{module}.py").write_text("LIMIT = 10\n\n\n" + "\n\n".join(functions))


def newest_result(prompt):
    return prompt.of("result")[-1].text


def count_rows(shell, night, beside=False, restore=lambda arguments: ToolCall(RESTORE, arguments)):
    """The preview leaves the line out, so only a restore can get its number into the answer."""
    preview = newest_result((yield Turn("I will read the log.", [shell(f"cat night{night}.log")])))
    assert _REF.search(preview) and "02:00:46" not in preview, preview
    calls = [restore({"ref": _REF.search(preview)[0], "lines": "40-60"}), *[shell("ls night*")] * beside]
    prompt = yield Turn("That line was left out.", calls)
    if "cut off mid-stream" in prompt.of("user")[-1].text + prompt.blocks[-1].text:  # Claude Code kept only the text
        prompt = yield Turn(calls=calls)
    found = re.search(rf"0{night + 1} 02:00:46 .*? (\d+) rows", prompt.text)
    assert found, newest_result(prompt)
    yield Turn("Found it.", [shell(f"echo {found[1]} > rows{night}.txt")])


def raise_limits(shell, modules):
    """The calls come without text, since Gemini CLI's own check for loops is malformed after a turn with both."""
    for module in modules:
        prompt = yield (read := Turn(calls=[shell(f"cat part{module}.py")]))
        source = newest_result(prompt if prompt.of("result") else (yield read))  # a compaction may keep no result
        assert f"def price_{module}_25(" in source and f"def price_{module}_49(" in source, source
        yield Turn(calls=[shell(f"sed -i 's/^LIMIT = 10$/LIMIT = 99/' part{module}.py")])


def whole_task(shell, modules=20, ending=DONE):
    yield from count_rows(shell, 0)
    yield from raise_limits(shell, range(modules // 2))
    yield from count_rows(shell, 1, beside=True)
    yield from raise_limits(shell, range(modules // 2, modules))
    yield ending


def steps(*parts):
    """One script after another. A part may be a plain list of turns."""
    for part in parts:
        yield from (turn for turn in part) if isinstance(part, list) else part


def check_project(folder, modules=20, nights=(0, 1)):
    for night in nights:
        assert (folder / f"rows{night}.txt").read_text() == f"{rows(night)}\n"
    for module in range(modules):
        assert (folder / f"part{module}.py").read_text().startswith("LIMIT = 99\n"), module


class Model:
    """Plays a script on the main thread, and answers the client's own requests for titles and summaries."""

    def __init__(self, script):
        self.script, self.steps, self.summaries, self.asides = script, [], [], []
        self._lock, self._turns = threading.Lock(), {}

    def __call__(self, prompt):
        newest = takewhile(lambda block: block.kind not in ("assistant", "call"), reversed(prompt.blocks))
        spoken = [block.text for block in newest if block.kind == "user"][::-1]
        if any(_SUMMARY.search(text) and "<summary>The work" not in text[:600] for text in spoken) and self.steps:
            self.summaries.append(prompt)
            return f"<summary>The work so far: part of this is done. {TASK}</summary>"
        if not prompt.tools or any("title" in text[:400].lower() for text in spoken[-1:]):
            self.asides.append(prompt)
            return '{"title": "Raise the limits"}'
        with self._lock:
            if prompt not in self._turns:  # a request that is sent again gets the same reply
                self.steps.append(prompt)
                self._turns[prompt] = self._next(prompt)
            return self._turns[prompt]

    def _next(self, prompt):
        try:
            return self.script.send(prompt if len(self.steps) > 1 else None)
        except StopIteration:
            return Failure(400, "The script is over.")  # which no client retries
        except AssertionError as error:
            error.add_note("\n".join(f"{block.kind}: {block.text[:300]!r}" for block in prompt.blocks[-6:]))
            raise
