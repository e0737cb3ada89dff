"""Runs a command as if ctxplan were not there: the same terminal, the same signals and the same ending."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NoReturn

_FROM_KEYS = ("SIGINT", "SIGQUIT", "SIGTSTP")
_OTHERS = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")


def run_command(command: Sequence[str], environ: Mapping[str, str]) -> int:
    """Returns its exit code, or minus the signal that ended it."""
    child = subprocess.Popen(command, env=environ, close_fds=False)  # Python's own files are not inherited

    def forward(number: int, _: object) -> None:
        # A key has reached the whole foreground group already, and many agents quit on a second Ctrl-C.
        if signal.Signals(number).name not in _FROM_KEYS or not _in_foreground():
            with suppress(ProcessLookupError):
                os.kill(child.pid, number)

    numbers = [getattr(signal, name) for name in (*_FROM_KEYS, *_OTHERS) if hasattr(signal, name)]
    before = {number: signal.signal(number, forward) for number in numbers}
    try:
        return _wait(child)
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:  # noqa: PTH123 (a device)
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def _wait(child: "subprocess.Popen[bytes]") -> int:
    """The shell watches us and not the command, so we stop when it does."""
    if sys.platform == "win32":
        return child.wait()
    while os.WIFSTOPPED(status := os.waitpid(child.pid, os.WUNTRACED)[1]):
        os.kill(os.getpid(), signal.SIGSTOP)
        os.kill(child.pid, signal.SIGCONT)
    child.returncode = os.waitstatus_to_exitcode(status)
    return child.returncode


def end_like(code: int) -> NoReturn:
    """A shell ends a loop only if its command really died of Ctrl-C. Signals that dump core become 128 + n."""
    if code < 0 and -code in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    raise SystemExit(code if code >= 0 else 128 - code)
