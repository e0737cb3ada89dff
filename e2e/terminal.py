"""A shell in a real terminal, from a tmux server of its own."""

import shlex
import time

from sandbox import CTXPLAN, wait_for
from task import RESTORE


class Terminal:
    def __init__(self, box):
        self.box = box

    def __enter__(self):
        self.tmux("new-session", "-d", "-x", "110", "-y", "50", "bash", "--norc", "--noprofile")
        return self

    def __exit__(self, *_):
        print(self.screen)
        self.tmux("kill-server")

    def tmux(self, *arguments):
        return self.box.direct("tmux", "-S", str(self.box.root / "tmux"), "-f", "/dev/null", *arguments).stdout

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p").strip()

    def type(self, line):
        self.tmux("send-keys", "-l", line)
        time.sleep(0.5)  # an Enter that follows at once is taken for part of a paste
        self.tmux("send-keys", "Enter")

    def wait_for(self, text):
        wait_for(lambda: text in self.screen)

    def run(self, *command):
        self.type(shlex.join([*CTXPLAN, "run", "--", *command]))

    def converse(self, task, answer):
        self.type(task)
        self.wait_for(answer)
        print(screen := self.screen)
        assert RESTORE not in screen and "ctx_" not in screen

    def suspend_and_resume(self):
        self.tmux("send-keys", "C-z")
        self.wait_for("Stopped")
        self.type("fg")
        wait_for(lambda: self.tmux("display-message", "-p", "#{pane_current_command}").strip() != "bash")
        time.sleep(3)  # for it to take the terminal back

    def quit(self, command):
        self.type(command)
        self.wait_for("more: ctxplan explain")
        self.type("echo status=$?")
        self.wait_for("status=0")
