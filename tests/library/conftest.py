import pytest

from support.library import Desk


@pytest.fixture
def desk(tmp_path):
    """Fails the test if the emulator rejected a request, or a rule failed."""
    desk = Desk(tmp_path)
    with desk.stack:
        yield desk
        assert desk.may_reject or not desk.emulator.rejected, [call.error for call in desk.emulator.rejected]
        assert not [run.rule for trace in desk.traces for run in trace.rules if run.reason == "it failed"]
