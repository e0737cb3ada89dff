"""Valid traffic in every protocol, as seeds, and an engine to give its mutants to."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from ctxplan.testing import Failure, ToolCall, Turn
from support.more_protocols import GEMINI, RESPONSES
from support.protocols import CHAT, MESSAGES
from support.rig import Rig
from support.script import RESTORE, bash, log

_folder = TemporaryDirectory(prefix="ctxplan-fuzz-")
rig = Rig(Path(_folder.name))
STEPS = [
    Turn("Looking.", [ToolCall("bash", {"command": "ls"})], thinking="First the files."),
    bash("make", "cat a.py"),
    Turn("One moment.", [ToolCall(RESTORE, {"query": "batch"})]),
    Turn("Cut sh", stop="max_tokens"),
    Failure(529, mid_stream=True),
]


def exchanges(stream):
    """For each protocol and step: the path, a request, and the upstream's answer."""
    for protocol in (MESSAGES, CHAT, RESPONSES, GEMINI):
        agent = rig.agent(protocol, stream=stream, system="Time: 10:41\nBe careful.", run=lambda name: log(name, 60))
        agent.say("Fix it.")
        for step in STEPS:
            rig.script(step, step)
            body = agent.body()
            answer = rig.emulator.handle(agent.path, {}, msgspec.json.encode(body)).read()
            yield agent.path, json.loads(json.dumps(body)), answer
            if step in STEPS[:2]:
                agent.step()
