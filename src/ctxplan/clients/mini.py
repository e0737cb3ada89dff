"""mini-swe-agent. It calls models through LiteLLM, which has variables for each provider."""

from platformdirs import user_config_path

from ctxplan.clients.launch import Launch, read_dotenv

# The variables in LiteLLM's order of preference, the public API's path, and its URL if ctxplan does not know it
_PROVIDERS = {
    "OPENAI": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), "/v1", None),
    "ANTHROPIC": (("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"), "", None),
    "GEMINI": (("GEMINI_API_BASE",), "/v1beta", None),
    "OPENROUTER": (("OPENROUTER_API_BASE",), "/v1", "https://openrouter.ai/api/v1"),
    "DEEPSEEK": (("DEEPSEEK_API_BASE",), "/v1", "https://api.deepseek.com/beta"),
    "HOSTED_VLLM": (("HOSTED_VLLM_API_BASE",), "/v1", None),
}


def route(launch: Launch) -> None:
    folder = launch.place("MSWEA_GLOBAL_CONFIG_DIR", str(user_config_path("mini-swe-agent")))
    saved = read_dotenv(folder / ".env")
    known = saved | launch.environ
    for provider, (names, path, public) in _PROVIDERS.items():
        in_use = any(known.get(name) for name in (*names, f"{provider}_API_KEY"))
        if in_use or provider in ("OPENAI", "ANTHROPIC"):  # its first start asks for a key
            launch.redirect(names, path, saved, public)
