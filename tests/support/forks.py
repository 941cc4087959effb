"""A warm command line that a test can signal while it runs, or hold to limits."""

import os
import re
import resource
import tempfile
from pathlib import Path

from support import warm


class Fork:
    """Its streams are files in `streams`. `caps` are the megabytes that it may add, and its seconds of CPU time."""

    def __init__(self, arguments, folder, streams, stdin=os.devnull, caps=None):
        streams.mkdir()
        self._out = streams / "out"
        self._err = streams / "err"
        given = ([*map(str, arguments)], folder, dict(os.environ), [stdin, self._out, self._err])
        self.process = warm._forks.Process(target=_main, args=(caps, *given), daemon=True)
        self.process.start()

    def wait(self):
        """Its exit code, its output and its errors."""
        self.process.join(120)
        self.process.kill()
        self.process.join()
        assert "Traceback" not in self._err.read_text(), self._err.read_text()
        return self.process.exitcode, self._out.read_text(), self._err.read_text()


def _main(caps, *given):
    tempfile.tempdir = None  # so that it follows the test's TMPDIR
    if caps:
        held_kb = int(re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1])
        resource.setrlimit(resource.RLIMIT_DATA, ((held_kb << 10) + (caps[0] << 20),) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (caps[1],) * 2)
    warm._main(*given)
