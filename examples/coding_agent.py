"""A coding agent that gains one line, `ctxplan.wrap`. Its long test logs reach the model as previews."""

import subprocess
import sys

from provider import Script, connect, run

import ctxplan
from ctxplan.testing import ToolCall, Turn

FILES = {"prices.py": "def with_tax(cents):\n    return int(cents * 1.2)\n"}
SCRIPT: Script = [
    Turn(calls=[ToolCall("run_tests", {"input": "all"})]),
    Turn(calls=[ToolCall("read", {"input": "prices.py"})]),
    Turn(calls=[ToolCall("write", {"input": "prices.py\ndef with_tax(cents):\n    return round(cents * 1.2)\n"})]),
    Turn(calls=[ToolCall("run_tests", {"input": "all"})]),
    "with_tax cut off fractions of a cent. It now rounds them, and the tests pass.",
]


def read(path: str) -> str:
    """Read the file at this path."""
    return FILES.get(path, f"No such file. There are: {', '.join(FILES)}")


def write(text: str) -> str:
    """Write a file: its path on the first line, and then its whole content."""
    path, _, content = text.partition("\n")
    FILES[path] = content
    return f"Wrote {path}."


def run_tests(_: str) -> str:
    """Run the tests."""
    # A stand-in for pytest, so that nothing a model wrote runs on your machine.
    passed = [f"tests/test_orders.py::test_order[{n}] PASSED" for n in range(800)]
    if "round(" in FILES["prices.py"]:
        return "\n".join([*passed, "===== 801 passed in 2.10s ====="])
    failure = "FAILED tests/test_prices.py::test_rounding - prices.py: assert with_tax(499) == 599, got 598"
    return "\n".join([*passed, failure, "===== 1 failed, 800 passed in 2.14s ====="])


with connect(SCRIPT) as (client, folder):
    client = ctxplan.wrap(client, store=folder / "store.db")

    print(run(client, [], "A test fails. Fix the code.", {"read": read, "write": write, "run_tests": run_tests}))
    print(flush=True)
    subprocess.run([sys.executable, "-m", "ctxplan", "calls", "--store", folder / "store.db"], check=True)
