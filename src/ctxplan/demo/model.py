"""The scripted model. It takes its steps in order, and knows only what its prompt holds."""

import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass

from ctxplan.core.artifacts import REF
from ctxplan.core.request import RESTORE_TOOL
from ctxplan.testing import Prompt, ToolCall, Turn


@dataclass(frozen=True)
class Find:
    """Quote the line of the newest result that holds `text`, and go on. If a preview left it out, restore it first."""

    text: str
    then: Turn


class ScriptedModel:
    def __init__(self, steps: Iterable[Turn | Find]) -> None:
        self._steps = deque(steps)
        self.quoted: list[str] = []

    def __call__(self, prompt: Prompt) -> Turn:
        step = self._steps.popleft()
        if isinstance(step, Turn):
            return step
        result = prompt.of("result")[-1].text
        if line := re.search(f"{re.escape(step.text)}.*", result):
            self.quoted.append(line[0])
            return Turn(f"The log says: {line[0]}\n{step.then.text}", step.then.calls)
        ref = REF.search(result)
        assert ref and prompt.of("call")[-1].name != RESTORE_TOOL, f"the model cannot get at {step.text!r}"
        self._steps.appendleft(step)
        return Turn(calls=[ToolCall(RESTORE_TOOL, {"ref": ref[0], "query": step.text})])
