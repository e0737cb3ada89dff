import json
import socket

import pytest
from typer.testing import CliRunner

from ctxplan.cli import app
from support.protocols import CHAT


@pytest.fixture
def upstream(rig):
    with rig.emulator.serve() as url:
        yield url


def doctor(*arguments):
    result = CliRunner().invoke(app, ["doctor", *arguments], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_sound_setup_passes_and_no_key_is_sent(rig, computer, upstream, monkeypatch):
    rig.agent(CHAT, model="gpt-5.2").ask()
    computer.install("claude")
    computer.save("~/.claude/settings.json", json.dumps({"env": {"ANTHROPIC_BASE_URL": upstream}}))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-secret")
    code, out = doctor("--store", rig.location)

    subjects = ["settings", "store", "claude", "upstream", "prices"]
    assert code == 0 and [line.split()[:2] for line in out.splitlines()] == [["ok", each] for each in subjects]
    assert f"goes through ctxplan to {upstream}" in out and "gpt-5.2 costs $" in out
    assert len(rig.emulator.calls) == 1 and "dummy-secret" not in out + repr(rig.emulator.other_calls)


def test_a_wrong_setting_is_named_with_its_file(computer):
    path = computer.save("~/.config/ctxplan/config.toml", 'mode = "fast"')
    code, out = doctor()
    assert code == 1 and out.startswith(f"fail  settings  {path}: ") and "`mode`" in out


def test_a_file_that_is_no_store_is_reported_and_kept(computer):
    path = computer.save("notes.db", "My notes. " * 100)
    code, out = doctor("--store", str(path))
    assert code == 1 and "fail  store" in out and "move this one aside" in out
    assert path.read_text() == "My notes. " * 100


def test_a_store_that_others_can_read_gets_the_command_that_mends_it(rig, tmp_path):
    (tmp_path / "store.db").chmod(0o644)
    assert f"chmod 600 {rig.location}" in doctor("--store", rig.location)[1]


def test_an_upstream_that_is_down():
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        code, out = doctor("--upstream", f"http://127.0.0.1:{silent.getsockname()[1]}")
    assert code == 1 and "fail  upstream  cannot reach" in out and "Start that server" in out


def test_an_upstream_that_is_ctxplan_itself(proxy):
    code, out = doctor("--upstream", proxy)
    assert code == 1 and "is ctxplan itself" in out


def test_each_client_that_cannot_be_routed_is_given_its_fix(computer):
    for name in ("claude", "gemini"):
        computer.install(name)
    computer.save("~/.claude/settings.json", "{")
    computer.save("~/.gemini/settings.json", '{"security": {"auth": {"selectedType": "oauth-personal"}}}')
    code, out = doctor()
    assert code == 1 and "fail  claude    cannot read" in out
    assert "warn  gemini" in out and "Use an API key." in out


@pytest.mark.parametrize(
    ("model", "finding"),
    [
        ("claude-sonnet-4-6", "ok    prices    claude-sonnet-4-6 costs $3 in, $0.3 cached, $15 out"),
        ("claude-opus-9", "warn  prices    claude-opus-9 is not in the price list"),
        ("qwen3-coder", "ok    prices    qwen3-coder has no price, so savings are given in prefill tokens"),
    ],
)
def test_prices_say_where_they_come_from(upstream, model, finding):
    assert finding in doctor("--upstream", upstream, "--model", model)[1]
