"""The benchmark reaches into the engine, so a change there can break it."""

import re
import subprocess
import sys

from support.script import log
from support.transcripts import ClaudeLog, text, tool_result, tool_use


def test_every_simulated_row_runs_and_an_ablation_takes_its_rule_out(tmp_path, pytestconfig):
    session = ClaudeLog()
    session.user("Fix the build.")
    for number in range(3):
        session.reply([tool_use(f"c{number}", {"command": f"run {number}"})])
        session.user([tool_result(f"c{number}", log(f"job{number}"))])
    session.reply([text("Done.")])
    session.save(tmp_path / "run.jsonl")
    command = [sys.executable, "-m", "bench.one", tmp_path, "single", ""]
    output = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    bills = {title: float(bill) for title, bill in re.findall(r"(?m)^(.+?) +bill (\S+)", output)}
    assert bills["Clear results at 100k"] == 1
    assert bills["ctxplan balanced"] == bills["without `prune_rounds`"] < 0.9 < bills["without `reduce_new_results`"]
