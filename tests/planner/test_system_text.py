"""Which system lines are taken for values that vary, on the first call."""

import pytest

from ctxplan.optimize.stabilise import NOTE_HEADER
from support.protocols import CHAT


def moved(rig, lines):
    rig.script("Done.")
    agent = rig.agent(CHAT, system=f"You book visits.\n{lines}")
    agent.ask()
    return agent.prompts[0].text.partition(NOTE_HEADER)[2].strip()


@pytest.mark.parametrize(
    "line",
    [
        "Current time: 2026-03-01T10:00:07.123Z",
        "The current date and time is Sunday, March 1st, 2026 at 9:05 PM (Europe/Oslo).",
        "<time>2026-03-01 10:00:07-05:00</time>",
        "- Timestamp: 1772359207",
        "It is 10:41 UTC",
        "Request id: req_7f3a91c2",
    ],
)
def test_a_stamp_moves(rig, line):
    assert moved(rig, line) == line


@pytest.mark.parametrize(
    "lines",
    [
        "Time: 09:00-17:00",
        "## Leeds\nTime: 09:00\n## York\nTime: 10:00",
        "Today only, never book after 15:30.",
        "Time slots must start at 08:00 or later.",
        "```\nCurrent time: 10:41\n```",
    ],
)
def test_an_instruction_stays(rig, lines):
    assert not moved(rig, lines)
