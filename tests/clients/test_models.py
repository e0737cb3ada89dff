"""Profiles, by a model's name and who serves it."""

import pytest

from ctxplan.dialects.rejections import overflow
from ctxplan.models import find_profile

OPENROUTER, GATEWAY = "https://openrouter.ai/api/v1", "http://localhost:4000"


@pytest.mark.parametrize("upstream", ["http://localhost:8080", "http://gpu1:8000/v1", "http://192.168.1.9:8000"])
@pytest.mark.parametrize("model", ["Qwen/Qwen3-Coder-30B-A3B-Instruct", "openai/gpt-oss-120b", "model.gguf"])
def test_open_weights_on_your_own_server_have_no_price(upstream, model):
    profile = find_profile(model, {}, upstream)
    assert not profile.priced and profile.cache == "prefix"


def test_ollama_gets_a_small_window_since_it_never_states_its_own():
    assert find_profile("deepseek-v4-flash:q4", {}, "http://localhost:11434/v1").window == 32_768


@pytest.mark.parametrize(
    ("upstream", "model"), [(OPENROUTER, "anthropic/claude-sonnet-4.6"), (GATEWAY, "anthropic/claude-sonnet-4-6")]
)
def test_a_gateway_keeps_a_models_cache_rules_and_prices(upstream, model):
    profile = find_profile(model, {}, upstream)
    assert (profile.cache, profile.input_price, profile.write_price) == ("markers", 3, 3.75)


def test_openrouters_free_models_cost_nothing():
    assert not find_profile("deepseek/deepseek-v4-flash:free", {}, OPENROUTER).priced


def test_deepseek_caches_whole_requests_and_takes_no_late_tool():
    profile = find_profile("deepseek-v4-pro", {}, "https://api.deepseek.com")
    assert profile.priced and profile.cache == "units" and not profile.accepts_late_tools


def test_a_new_input_price_takes_the_others_along_and_zero_removes_them():
    cheaper = find_profile("claude-sonnet-4-6", {"claude-*": {"input_price": 1.5}})
    assert (cheaper.read_price, cheaper.write_price, cheaper.output_price) == pytest.approx((0.15, 1.875, 7.5))
    assert not find_profile("deepseek-v4-pro", {"*": {"input_price": 0}}, GATEWAY).priced


@pytest.mark.parametrize(
    "error",
    [
        "request (9031 tokens) exceeds the available context size (8192 tokens), try increasing it",
        "This model's maximum context length is 8192 tokens. However, you requested 9031 tokens",
        "This endpoint's maximum context length is 8192 tokens. However, you requested about 9031 tokens",
        "litellm.ContextWindowExceededError: AnthropicError - prompt is too long: 9031 tokens > 8192 maximum",
    ],
    ids=["llama.cpp", "vLLM and DeepSeek", "OpenRouter", "LiteLLM"],
)
def test_each_servers_overflow_states_the_window(error):
    assert overflow(error).window == 8192
