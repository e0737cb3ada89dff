"""A security agent over a SARIF report that would fill the window. Its findings cite refs, and the refs restore."""

import json
import re
from typing import Any

from provider import Script, connect, run

import ctxplan
from ctxplan.testing import Prompt, ToolCall, Turn

REF = re.compile(r"ctx_[0-9a-z]{12}")
RULES = """Triage the scanner's report. Before you confirm a finding, restore its evidence with a query.
End each finding's line with the ref of the report, as (ctx_...)."""


def result(rule: str, level: str, path: str, line: int, snippet: str) -> dict[str, Any]:
    place = {"artifactLocation": {"uri": path}, "region": {"startLine": line, "snippet": {"text": snippet}}}
    return {"ruleId": rule, "level": level, "message": {"text": rule}, "locations": [{"physicalLocation": place}]}


def scan(_: str) -> str:
    """Scan the repository, and return the report as SARIF."""
    results = [result("unused-import", "note", f"app/views{n}.py", 3, f"import helper{n}") for n in range(3000)]
    results[1700] = result(
        "sql-injection", "error", "app/orders.py", 88, "db.execute('SELECT * FROM t WHERE ' + where)"
    )
    runs = [{"tool": {"driver": {"name": "example-scanner"}}, "results": results}]
    return json.dumps({"version": "2.1.0", "runs": runs}, indent=1)


def look_closer(prompt: Prompt) -> Turn:
    return Turn(calls=[ToolCall("ctxplan_restore", {"ref": REF.findall(prompt.text)[0], "query": "db.execute"})])


def conclude(prompt: Prompt) -> str:
    assert "+ where" in prompt.of("result")[-1].text
    return f"SQL injection in app/orders.py:88, where a query is built from input ({REF.findall(prompt.text)[0]})"


SCRIPT: Script = [Turn(calls=[ToolCall("scan", {"input": "."})]), look_closer, conclude]

with connect(SCRIPT) as (client, folder), ctxplan.Planner(store=folder / "store.db") as planner:
    planner.source(lambda: RULES, id="rules", kind="instruction")
    session = planner.session()

    findings = run(session.wrap(client), [], "What must we fix before the release?", {"scan": scan})
    print(findings, end="\n\n")

    for ref in dict.fromkeys(REF.findall(findings)):  # an auditor can get the evidence back, byte for byte
        report = planner.restore(ref)
        print(
            f"{ref}: {len(report):,} characters, {'the same as' if report == scan('.') else 'not'} the scanner's report"
        )
    print("\n" + session.explain())
