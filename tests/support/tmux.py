"""A real terminal, on a tmux server of the test's own."""

import shlex
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support.machine import eventually, require


class Terminal:
    """A real terminal, in a private tmux server."""

    def __init__(self, socket):
        self._socket = socket

    def tmux(self, *arguments, stdin=None):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True).stdout

    def screen(self, colours=False):
        """With what has scrolled away."""
        return self.tmux("capture-pane", "-p", "-S", "-", *(["-e"] if colours else [])).rstrip()

    def wait_for(self, text, times=1):
        assert eventually(lambda: self.screen().count(text) >= times, 60), f"no {text!r} in:\n{self.screen()}"

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def enter(self, text):
        self.press("-l", text)
        self.press("Enter")

    def paste(self, text):
        self.tmux("load-buffer", "-", stdin=text)
        self.tmux("paste-buffer", "-p")


@contextmanager
def terminal(command, folder, width=100):
    require(shutil.which("tmux"), "tmux")
    with tempfile.TemporaryDirectory() as short:
        window = Terminal(str(Path(short, "socket")))
        script = f'{shlex.join(command)}; echo "[exit $?]"; read line'
        window.tmux("new-session", "-d", "-x", width, "-y", 30, "-c", folder, "sh", "-c", script)
        try:
            yield window
        finally:
            window.tmux("kill-server")
