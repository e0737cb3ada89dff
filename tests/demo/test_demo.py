import re
import shlex
import tempfile

from typer.testing import CliRunner

from ctxplan.cli import app


def test_the_demo_shows_all_that_it_promises_and_its_commands_work(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setenv("CTXPLAN_MODE", "off")  # the user's own settings must not reach it
    result = CliRunner().invoke(app, ["demo"], catch_exceptions=False)
    story = result.stdout
    assert result.exit_code == 0 and "The model is scripted" in story
    assert re.findall(r"(?m)^(Reduction|Restore|Epoch|Call|The bill)\b", story) == [
        *("Reduction", "Restore", "Epoch", "Call", "The bill")
    ]
    assert "priced P03-0137 for Cedar Tools: country=de zone=world" in story
    assert re.search(r"now: costs \$[\d.]+, saves \$[\d.]+ a call", story)
    direct, proxied = map(float, re.findall(r"(?m)^(?:direct|through).*\$([\d.]+)$", story))
    assert proxied < direct
    commands = re.findall(r"(?m)^  ctxplan (?!ui)(.*)", story)
    assert len(commands) >= 4
    for command in commands:
        followed = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
        assert followed.exit_code == 0 and followed.stdout
