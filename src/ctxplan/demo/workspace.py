"""The agent's tools, which really run, in a copy of the sample project."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from ctxplan.core.blocks import Json

PROJECT = Path(__file__).with_name("project")


def _tool(name: str, description: str, *parameters: str) -> Json:
    schema = {"type": "object", "properties": {each: {"type": "string"} for each in parameters}, "required": parameters}
    return {"name": name, "description": description, "input_schema": schema}


TOOLS = [
    _tool("run", "Run a Python command in the project's folder. Returns its output and its exit code.", "command"),
    _tool("read", "Read a file.", "path"),
    _tool("write", "Create or replace a file.", "path", "text"),
    _tool("edit", "Replace one piece of text in a file.", "path", "old", "new"),
    _tool("search", "List the lines of the project that hold some text.", "text"),
]


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results: list[str] = []
        shutil.copytree(PROJECT, folder, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile)
        for path in (folder, *filter(Path.is_dir, folder.rglob("*"))):
            path.chmod(0o700)  # the installed package may be read-only

    def use(self, tool: str, arguments: dict[str, str]) -> str:
        self.results.append(getattr(self, tool)(**arguments))
        return self.results[-1]

    def run(self, command: str) -> str:
        # -E and -S ignore the user's Python set-up. -B, because bytecode can outlive an edit made in the same second.
        done = subprocess.run(
            [sys.executable, "-E", "-S", "-B", "-X", "utf8", *shlex.split(command)[1:]],
            cwd=self.folder,
            env=os.environ | {"NO_COLOR": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        return f"{done.stdout}Exit code: {done.returncode}"

    def read(self, path: str) -> str:
        return (self.folder / path).read_text(encoding="utf-8")

    def write(self, path: str, text: str) -> str:
        (self.folder / path).write_text(text, encoding="utf-8")
        return f"Wrote {path}."

    def edit(self, path: str, old: str, new: str) -> str:
        text = self.read(path)
        if text.count(old) != 1:
            return f"Error: the text occurs {text.count(old)} times in {path}."
        return self.write(path, text.replace(old, new))

    def search(self, text: str) -> str:
        paths = sorted(path.relative_to(self.folder).as_posix() for path in self.folder.rglob("*.py"))
        lines = ((path, *numbered) for path in paths for numbered in enumerate(self.read(path).splitlines(), 1))
        return "\n".join(f"{path}:{number}:{line}" for path, number, line in lines if text in line) or "No matches."
