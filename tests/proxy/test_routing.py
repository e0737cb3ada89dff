"""Where requests would go. Nothing here connects."""

import pytest

from ctxplan.proxy.upstream import base_url, target


@pytest.mark.parametrize(
    ("path", "header", "host"),
    [
        ("/v1/messages?beta=true", "authorization", "api.anthropic.com"),
        ("/v1/chat/completions", "authorization", "api.openai.com"),
        ("/v1/responses", "authorization", "api.openai.com"),
        ("/v1beta/models/gemini-3-pro:generateContent", "x-goog-api-key", "generativelanguage.googleapis.com"),
        ("/v1/models", "x-api-key", "api.anthropic.com"),
        ("/v1/models", "authorization", "api.openai.com"),
        ("/v1/models", "x-goog-api-key", "generativelanguage.googleapis.com"),
        ("/v1/models?key=k", "accept", "generativelanguage.googleapis.com"),
        ("/v1beta/models", "authorization", "generativelanguage.googleapis.com"),
    ],
)
def test_each_protocol_defaults_to_its_public_api(path, header, host):
    assert str(target(base_url(None, path, {header: "k"}), path)) == f"https://{host}{path}"


@pytest.mark.parametrize("path", ["//other.test/v1/messages", "/@other.test/", "/http://other.test/", "/?@other.test"])
def test_a_request_cannot_choose_the_host(path):
    headers = {"host": "other.test", "x-forwarded-host": "other.test"}
    assert target(base_url("http://gateway.test:4000", path, headers), path).authority == "gateway.test:4000"


@pytest.mark.parametrize("base", ["http://gateway.test/api", "http://gateway.test/api/", "http://gateway.test/api/v1"])
def test_a_base_keeps_its_path_and_its_version_is_not_repeated(base):
    assert str(target(base, "/v1/messages?a=%20")) == "http://gateway.test/api/v1/messages?a=%20"
