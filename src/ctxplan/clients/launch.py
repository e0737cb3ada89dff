"""A command about to be started, which a client's `route` function edits."""

import json
import re
import shutil
import subprocess
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ctxplan.clients.proxies import Router
from ctxplan.core.errors import SettingsError
from ctxplan.dialects import anthropic, chat, gemini

# Each protocol's base URL, as its official SDK spells it
ANTHROPIC, OPENAI, GEMINI = anthropic.PUBLIC_API, f"{chat.PUBLIC_API}/v1", gemini.PUBLIC_API
OPENROUTER, DEEPSEEK = "https://openrouter.ai/api/v1", "https://api.deepseek.com"

_WEB_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_STRING = r'("(?:\\.|[^"\\])*")'
_ANSWER_SECONDS = 60


@dataclass
class Launch:
    arguments: list[str]
    environ: dict[str, str]
    folder: Path
    scratch: Path
    """A private folder that lasts as long as the command."""
    via: Router
    program: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What could not be routed, and what to do about it."""

    @property
    def home(self) -> Path:
        return Path(self.environ.get("HOME") or Path.home())

    @property
    def executable(self) -> str:
        return shutil.which(self.program[0], path=self.environ.get("PATH")) or self.program[0]

    def place(self, variable: str, default: str) -> Path:
        """The folder that a variable names, or else its usual place in the home folder."""
        return Path(self.environ.get(variable) or self.home / default)

    def option(self, *flags: str) -> list[tuple[slice, str]]:
        """Each use of an option: where it stands among the arguments, and its value."""
        words = self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments
        found = []
        for at, word in enumerate(words):
            flag, joined, value = word.partition("=")
            if flag in flags and joined:
                found.append((slice(at, at + 1), value))
            elif word in flags and at + 1 < len(words):
                found.append((slice(at, at + 2), words[at + 1]))
        return found

    def redirect(self, names: tuple[str, ...], usual: str, saved: Mapping[str, str], own: str | None = None) -> None:
        """Point variables that all mean one base URL at ctxplan. The first that has a value gives the upstream."""
        known = {**saved, **self.environ}
        theirs = next((known[name] for name in names if known.get(name)), own)
        self.environ |= dict.fromkeys(names, self.via(theirs, usual))

    def ask(self, *arguments: str, folder: Path | None = None) -> subprocess.CompletedProcess[str]:
        """Run the client with other arguments, to learn how it is set up."""
        try:
            return subprocess.run(
                [self.executable, *self.program[1:], *arguments],
                env=self.environ,
                cwd=folder or self.folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_ANSWER_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise SettingsError(f"`{' '.join([*self.program, *arguments])}` failed: {error}") from error

    def skip_web_proxy(self) -> None:
        """A company's web proxy cannot reach our loopback port. ctxplan itself still goes out through it."""
        if any(value and name.lower() in _WEB_PROXIES for name, value in self.environ.items()):
            hosts = self.environ.get("no_proxy") or self.environ.get("NO_PROXY")
            if hosts != "*":
                self.environ |= dict.fromkeys(("no_proxy", "NO_PROXY"), f"{hosts},127.0.0.1" if hosts else "127.0.0.1")


def read_table(path: Path, parse: Callable[[str], Any] = json.loads) -> dict[str, Any]:
    """A client's settings file. One that is there but unreadable is an error, as it may name another upstream."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        table = (tomllib.loads if path.suffix == ".toml" else parse)(text) if text.strip() else {}
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {error}") from error
    if not isinstance(table, dict):
        raise SettingsError(f"cannot read {path}: it must hold a JSON object")
    return table


def parse_jsonc(text: str) -> Any:
    """JSON with comments and trailing commas."""
    bare = re.sub(rf"{_STRING}|//[^\n]*|/\*[\s\S]*?\*/", r"\1", text)
    return json.loads(re.sub(rf"{_STRING}|,(?=\s*[]}}])", r"\1", bare))


def read_dotenv(path: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    try:
        return {name: value for name, value in dotenv_values(path, encoding="utf-8-sig").items() if value}
    except (OSError, ValueError) as error:
        raise SettingsError(f"cannot read {path}: {error}") from error


def dig(table: Any, *keys: str) -> Any:
    """The value under nested keys, or None."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table
