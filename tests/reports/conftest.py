import sys
from dataclasses import dataclass

import pytest

from ctxplan.cli import main


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def ctxplan(rig, monkeypatch, capsysbinary):
    """Runs a command on the rig's store, as the console script would."""

    def run(*arguments, store=None, code=0):
        monkeypatch.setattr(sys, "argv", ["ctxplan", *map(str, arguments), "--store", str(store or rig.location)])
        with pytest.raises(SystemExit) as exit:
            main()
        ran = Ran(exit.value.code or 0, *(text.decode() for text in capsysbinary.readouterr()))
        assert ran.code == code, ran.err
        return ran

    return run
