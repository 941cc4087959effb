"""Writes a report in the format that `parse_rows` reads. Each row is written at once, so it outlasts a kill."""

import os
from time import time

_REPORTS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "reports")
# It is set while a runner reports. Tests that a test runs are not the project's, so no probe reports those.
_CURRENT_TEST = "AUTODEV_CURRENT_TEST"
_environment = os.environ  # a test may replace `os.environ`


def is_outermost() -> bool:
    """Tell whether a runner that starts here is the check's, and not one that a test has started."""
    return _CURRENT_TEST not in _environment and "PYTEST_CURRENT_TEST" not in _environment and os.path.isdir(_REPORTS)


def name_current_test(name: str) -> None:
    """Name the running test in the environment, where the coverage probe reads it."""
    _environment[_CURRENT_TEST] = ascii(name)[1:-1]


def ignore_report(path: str) -> None:
    """Record that the runner's XML report at `path` only repeats the rows."""
    with open(os.path.join(_REPORTS, "reports.ignored"), "ab") as file:
        file.write(os.fsencode(path) + b"\n")


class RowWriter:
    """The report of one run of a runner. If `finish` is never called, the report shows that the run broke off."""

    def __init__(self) -> None:
        # The encoder is made and the file is opened here, so that a test that mocks `json` or `open` changes nothing.
        from json import JSONEncoder

        self._encode = JSONEncoder().encode
        self._clock = time  # a library that freezes the time replaces it in every module, but not in here
        self._path = os.path.join(_REPORTS, f"{len(os.listdir(_REPORTS)):04}-{os.getpid()}.rows")
        self._file = open(self._path, "ab", buffering=0)  # noqa: SIM115
        _environment[_CURRENT_TEST] = ""

    def add(self, name: str, status: str, message: str = "", file: str = "") -> None:
        """Write a test's result, or with the status "started" or "ended", say whether it is running."""
        if status == "started":
            message = str(self._clock())
        self._write(self._encode([name, status, message, file]))

    def finish(self) -> None:
        self._write("null")
        self._close()

    def discard(self) -> None:
        """Delete the report, as the runner was not asked to run any test."""
        self._close()
        os.unlink(self._path)

    def _write(self, line: str) -> None:
        try:  # noqa: SIM105
            self._file.write(line.encode() + b"\n")
        except (OSError, ValueError):
            pass  # the probe must never fail the test that is running

    def _close(self) -> None:
        self._file.close()
        _environment.pop(_CURRENT_TEST, None)
