import os
import socket

import pytest
from sandbox import Sandbox

pytest.register_assert_rewrite("checks", "task")


def pytest_configure():
    if "E2E_CACHE" not in os.environ or [name for _, name in socket.if_nameindex() if _is_up(name)] != ["lo"]:
        raise pytest.UsageError("start these tests with `make e2e`, which cuts them off from the network")


def _is_up(interface):
    return not interface.startswith(("sit", "tunl", "ip6", "ip_", "gre", "erspan"))  # tunnels that every namespace has


@pytest.fixture
def box(tmp_path):
    yield (box := Sandbox(tmp_path))
    box.write_requests()
