import json
import re
import shlex
import tempfile
from contextlib import closing

import pytest
from typer.testing import CliRunner

from ctxplan.cli import app
from ctxplan.store import Database, Store


def ctxplan(command):
    result = CliRunner().invoke(app, shlex.split(command), catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("demo")))
        patch.setenv("CTXPLAN_MODE", "off")  # the user's own settings must not reach it
        return ctxplan("demo")


@pytest.fixture
def store(story):
    return re.search(r"--store (.*)", story)[1]


def test_the_demo_shows_all_that_it_promises(story):
    assert "The model is scripted" in story
    assert re.findall(r"(?m)^(Reduction|Restore|Epoch|Call|The bill)\b", story) == [
        *("Reduction", "Restore", "Epoch", "Call", "The bill")
    ]
    assert "priced P03-0137 for Cedar Tools: country=de zone=world" in story
    assert re.search(r"now: costs \$[\d.]+, saves \$[\d.]+ a call", story)


def test_its_report_agrees_with_the_two_bills(story, store):
    direct, proxied = map(float, re.findall(r"(?m)^(?:direct|through).*\$([\d.]+)$", story))
    total = json.loads(ctxplan(f"report --json --store {store}"))["total"]
    assert total["spend"] == pytest.approx(proxied, abs=1e-4) and proxied < direct
    assert total["spend"] / (total["spend"] + total["net_saving"]) == pytest.approx(proxied / direct, abs=0.02)


def test_whatever_it_removes_leaves_something_smaller(store):
    with closing(Database(shlex.split(store)[0])) as database:
        removals = [each for call in Store(database).calls(1000) for each in call.trace.decisions if each.ref]
    assert removals and [each for each in removals if each.after >= each.before] == []


def test_the_commands_that_it_suggests_work(story):
    commands = re.findall(r"(?m)^  ctxplan (?!ui)(.*)", story)
    assert len(commands) >= 4 and all(map(ctxplan, commands))
