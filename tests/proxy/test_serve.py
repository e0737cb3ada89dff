import re
import socket
import subprocess
import sys

import httpx

from support.protocols import CHAT
from support.script import bash, refs

SERVE = [sys.executable, "-m", "ctxplan", "serve"]


def test_serve_announces_itself_carries_a_task_and_stops_on_a_signal(rig):
    rig.script(bash("run api"), "Done.")
    with rig.emulator.serve() as upstream:
        flags = ["--port", "0", "--upstream", upstream, "--store", rig.location]
        with subprocess.Popen([*SERVE, *flags], stdout=subprocess.PIPE, text=True) as process:
            try:
                rig.url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
                with httpx.Client(base_url=rig.url, timeout=30) as rig.http:
                    rig.agent(CHAT).ask()
            finally:
                process.terminate()
                process.communicate()
    assert process.returncode == 0 and rig.store.artifact(refs(rig.emulator.calls[-1].prompt)[0])


def test_a_port_in_use_is_named_without_a_traceback():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = subprocess.run([*SERVE, "--port", str(port)], capture_output=True, text=True, timeout=30)
    assert result.returncode == 1 and result.stderr.startswith(f"ctxplan: cannot listen on port {port}")
