"""Tool output. An input is [budget, command, output], where output that is not text counts as its JSON."""

import json
import runpy

from ctxplan.reducers import Origin, classify, difference, outcome, readable, reduce


def seeds():
    for text, _ in runpy.run_path("tests/reducers/test_kinds.py")["CASES"].values():
        short = text if len(text) < 5000 else text[:2000] + text[len(text) // 2 - 500 :][:1000] + text[-2000:]
        for output in (
            short,
            {"output": short, "exit_code": 1},
            f"<returncode>1</returncode>\n<output>\n{short}</output>",
        ):
            yield json.dumps([60, "./run", output]).encode()
        if text.startswith(("[", "{")) and len(text) < 60_000 and "\n{" not in text:
            yield b'[60, "curl", ' + text.encode() + b"]"


def run(data):
    try:
        budget, command, output = json.loads(data)
        budget, text = int(budget) % 2000 + 1, output if isinstance(output, str) else json.dumps(output, indent=1)
    except (ValueError, TypeError, RecursionError, OverflowError):
        budget, command, text = 60, "", data.decode(errors="replace")
    text = text.encode(errors="replace").decode()  # a request's text is always well formed by now
    origin = Origin("bash", json.dumps({"command": command}))
    classify(text, origin), outcome(text), readable(text)
    for preview in (reduce(text, origin, budget), difference(text, text[: len(text) * 3 // 4])):
        if preview:
            preview.render("[notice]").encode()
