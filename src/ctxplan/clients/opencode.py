"""opencode. Inline settings beat its files, and each provider that it can use gets a route of its own."""

import json
from typing import Any

from ctxplan.clients.launch import ANTHROPIC, DEEPSEEK, GEMINI, OPENAI, OPENROUTER, Launch, dig, parse_jsonc, read_table
from ctxplan.core.errors import SettingsError

INLINE = "OPENCODE_CONFIG_CONTENT"
# id: the variable with its key, the variable with its URL, its own base URL, and its protocol's usual one
_BUILT_IN = {
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", None, f"{ANTHROPIC}/v1"),
    "openai": ("OPENAI_API_KEY", "OPENAI_BASE_URL", None, OPENAI),
    "google": ("GOOGLE_GENERATIVE_AI_API_KEY", "", None, f"{GEMINI}/v1beta"),
    "openrouter": ("OPENROUTER_API_KEY", "", OPENROUTER, OPENAI),
    "deepseek": ("DEEPSEEK_API_KEY", "", DEEPSEEK, OPENAI),
}


def route(launch: Launch) -> None:
    saved = _providers(launch)
    logins = read_table(launch.place("XDG_DATA_HOME", ".local/share") / "opencode/auth.json")
    # Naming a provider in the settings turns it on, so one that the user lacks is left out.
    keyed = [name for name, (key, *_) in _BUILT_IN.items() if launch.environ.get(key)]
    inline = _inline(launch)
    for name in dict.fromkeys([*saved, *logins, *keyed]):
        _, variable, own, usual = _BUILT_IN.get(name, ("", "", None, OPENAI))
        theirs = dig(saved, name, "options", "baseURL") or dig(saved, name, "api") or launch.environ.get(variable)
        if "${" in (theirs or "") or not (theirs or name in _BUILT_IN):
            launch.notes.append(f"opencode's provider {name} is not routed. Give it a plain `options.baseURL`")
            continue
        options = inline.setdefault("provider", {}).setdefault(name, {}).setdefault("options", {})
        options["baseURL"] = launch.via(theirs or own, usual)
    launch.environ[INLINE] = json.dumps(inline)


def _inline(launch: Launch) -> dict[str, Any]:
    try:
        return dict(parse_jsonc(launch.environ.get(INLINE) or "{}"))
    except (TypeError, ValueError) as error:
        raise SettingsError(f"{INLINE} is not a JSON object: {error}") from error


def _providers(launch: Launch) -> dict[str, Any]:
    """opencode is asked, since it merges many files and fills in variables."""
    project = next((launch.folder / word for word in launch.arguments[:1] if (launch.folder / word).is_dir()), None)
    if project is None or launch.arguments[0] == "run":
        project = next((launch.folder / value for _, value in launch.option("--dir")), launch.folder)
    answer = launch.ask("debug", "config", *{"--pure"} & set(launch.arguments), folder=project)
    try:
        return dict(json.loads(answer.stdout).get("provider", {}))
    except ValueError as error:
        raise SettingsError(f"`opencode debug config` failed: {answer.stderr.strip() or error}") from error
