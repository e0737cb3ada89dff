"""A user's code passes strict mypy against the wheel, installed in an environment of its own."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from hatchling.builders.wheel import WheelBuilder

from support.pages import ROOT, examples_in

# Strict mode reports an `ignore` that is not needed, so each of these lines must be an error.
MISTAKES = """
from typing import assert_type

import anthropic
import ctxplan

assert_type(ctxplan.wrap(anthropic.AsyncAnthropic()), anthropic.AsyncAnthropic)
planner = ctxplan.Planner()
assert_type(planner.session().wrap(anthropic.Anthropic()), anthropic.Anthropic)
assert_type(planner.session().plan("gpt-5").budgets, dict[str, int])


@planner.source(tier="session")
def profile(inputs: ctxplan.Inputs) -> str:
    return inputs.query


assert_type(profile(ctxplan.Inputs(query="Hello.")), str)

ctxplan.Planer()  # type: ignore[attr-defined]
ctxplan.Planner(mode="fast")  # type: ignore[arg-type]
ctxplan.Source(profile, tier="forever")  # type: ignore[arg-type]
ctxplan.Source(profile, priorty=1)  # type: ignore[call-arg]
ctxplan.Source(lambda: 7, id="number")  # type: ignore[arg-type]
planner.session().prepare({}, "openai")  # type: ignore[arg-type]
planner.session().record_outcome("fine")  # type: ignore[arg-type]
"""
# Reading these would take a minute, and nothing that `ctxplan` exports names them.
UNREAD = (
    "agents aiohttp alembic genai_prices langchain langchain_anthropic langchain_core langgraph numpy openai "
    "opentelemetry prometheus_client psycopg pydantic_ai rich sqlalchemy"
)


def install_wheel(folder):
    """It borrows this environment's other packages, but not the link to the checkout."""
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    venv.create(folder / "venv", symlinks=os.name != "nt")
    paths = sysconfig.get_paths("venv", vars={"base": folder / "venv", "platbase": folder / "venv"})
    shutil.unpack_archive(wheel, paths["purelib"], "zip")
    Path(paths["purelib"], "others.pth").write_text(sysconfig.get_path("purelib"))
    return shutil.which("python", path=paths["scripts"])


def test_the_guide_and_the_examples_pass_strict_mypy_against_the_wheel(tmp_path):
    python, project = install_wheel(tmp_path), shutil.copytree(ROOT / "examples", tmp_path / "project")
    (project / "mistakes.py").write_text(MISTAKES)
    (project / "mypy.ini").write_text(f"[mypy]\n[mypy-{'.*,'.join(UNREAD.split())}.*]\nfollow_imports = skip\n")
    for page in (ROOT / "README.md", ROOT / "docs/library.md"):
        (project / f"{page.stem}.py").write_text("\n".join(each.code for each in examples_in(page)), encoding="utf-8")

    def run(*command):
        result = subprocess.run(command, cwd=project, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    assert run(python, "-c", "import ctxplan; ctxplan.Planner().session(); print(ctxplan)").count(str(tmp_path)) == 1
    checked = run(
        sys.executable, "-m", "mypy", "--strict", f"--cache-dir={os.devnull}", "--python-executable", python, "."
    )
    assert f"no issues found in {len(list(project.glob('*.py')))} source files" in checked
