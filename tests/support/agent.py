"""A client that keeps its whole history, runs the model's commands, and knows nothing of ctxplan."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from support.script import shell

SYSTEM = "You are a careful engineer. Read before you edit, and run the tests afterwards.\n" * 80


class RefusedError(Exception):
    def __init__(self, status, content):
        super().__init__(status, content[:500])
        self.status, self.content = status, content


@dataclass(eq=False)
class Agent:
    rig: Any
    protocol: Any
    model: str
    stream: bool = False
    system: Any = SYSTEM  # text, or a function that gives each request's
    tools: dict = field(default_factory=lambda: {"bash": "Run a command."})
    run: Any = shell
    edit: Any = None  # changes each request's body before it is sent
    headers: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    replies: list = field(default_factory=list)
    turns: list = field(default_factory=list)  # the rig's record of each request

    @property
    def path(self):
        return self.protocol.path(self.model, self.stream)

    def body(self):
        system = self.system() if callable(self.system) else self.system
        body = self.protocol.body(self.model, system, self.tools, self.history, self.stream)
        return self.edit(json.loads(json.dumps(body))) if self.edit else body

    def say(self, text):
        self.history += self.protocol.user(text)
        return self

    def step(self):
        """One request, and the commands that its reply asks for."""
        status, content = self.rig.send(self.path, json.dumps(self.body()).encode(), self.headers, self.turns)
        if status != 200:
            raise RefusedError(status, content)
        said = self.protocol.read(content, self.stream)
        assert all(name in self.tools for _, name, _ in said.calls), "the client was given a call that it cannot run"
        outputs = [(id, name, self.run(arguments.get("command", ""))) for id, name, arguments in said.calls]
        self.history += said.items + (self.protocol.results(outputs) if outputs else [])
        self.replies.append(said)
        return said

    def finish(self):
        while (said := self.step()).calls:
            pass
        return said

    def ask(self, text="Fix the build."):
        return self.say(text).finish()

    def fork(self):
        twin = replace(self, history=list(self.history), replies=[], turns=self.turns[-1:])
        self.rig.conversations.append(twin.turns)
        return twin

    @property
    def prompts(self):
        """What the model saw, on each call that the provider accepted."""
        return [record.prompt for turn in self.turns for record in turn.records if not record.refused]

    @property
    def traces(self):
        return [self.rig.store.call(turn.call_id).trace for turn in self.turns]

    @property
    def faults(self):
        """Those of the newest call, as EXPLAIN prints them."""
        return "\n".join(map(str, self.rig.store.call(self.turns[-1].call_id).trace.faults))
