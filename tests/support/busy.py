"""A store with something of everything that the dashboard draws."""

from itertools import chain

from support.protocols import CHAT, MESSAGES
from support.script import bash, log, restore, source


def _shell(command):
    verb, _, name = command.partition(" ")
    size = 1 + sum(name.encode()) % 7
    return log(name, 40 * size) if verb == "run" else source(name[:-3], 4 * size) if verb == "cat" else command


def _task(number):
    """Ten calls."""
    reads = [bash(f"cat part{number}_{n}.py") for n in range(3)]
    return [
        *reads,
        bash(f"run job{number}"),
        *(bash(f"edit {number} {n}") for n in range(4)),
        bash(f"run check{number}"),
        "Done.",
    ]


def fill(rig, tasks=30):
    """The run "long" has ten calls a task and a restore, and pauses now and then. The run "short" has one task."""
    steps = list(chain.from_iterable(map(_task, range(tasks))))
    steps.insert(15, restore(query="batch 7"))
    rig.script(*steps, *_task(tasks))
    tools = {"bash": "Run a command.", "deploy": "Ships the product to its customers. " * 100}
    labels = {"x-ctxplan-run": "long", "x-ctxplan-workflow": "refactoring", "user-agent": "editor/1.0"}
    agent = rig.agent(MESSAGES, run=_shell, tools=tools, headers=labels)
    for number in range(tasks):
        agent.ask(f"Task {number}.")
        rig.clock.advance(5000 if number % 9 == 8 else 200)
    rig.agent(CHAT, run=_shell, headers={"x-ctxplan-run": "short", "x-ctxplan-workflow": "review"}).ask()
    rig.store.record_outcome("short", "accepted")
    return agent
