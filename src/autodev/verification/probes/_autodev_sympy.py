"""Makes SymPy's `bin/test` and `bin/doctest` write a row for each test, with the name that pytest would give it."""

import os
import traceback
from typing import Any

from _autodev_rows import RowWriter, is_outermost


class _SympyRecorder:
    """Has a method for each method of SymPy's reporter that it follows, with the same name and arguments."""

    def __init__(self) -> None:
        self._writer = RowWriter()
        self._file = ""
        self._test = ""

    def entering_filename(self, filename: str, *_: object) -> None:
        self._file = os.path.abspath(filename)
        self._test = ""

    def entering_test(self, test: Any) -> None:
        self._test = getattr(test, "__name__", None) or test.name  # a doctest has only the second
        self._add("started")

    def test_pass(self, *_: object, **__: object) -> None:
        self._add("passed")

    def test_xpass(self, *_: object) -> None:
        self._add("passed")

    def test_skip(self, *_: object, **__: object) -> None:
        self._add("skipped")

    def test_xfail(self) -> None:
        self._add("skipped")

    def test_fail(self, error: Any) -> None:
        self._add("failed" if self._test else "unbuilt", "".join(traceback.format_exception(*error)))

    def test_exception(self, error: Any) -> None:
        self.test_fail(error)

    def doctest_fail(self, _name: str, message: str) -> None:
        self._add("failed", message)

    def import_error(self, filename: str, error: Any) -> None:
        self.entering_filename(filename)
        self.test_fail(error)

    def finish(self) -> None:
        self._writer.finish()

    def _add(self, status: str, message: str = "") -> None:
        name = self._file + "::" + self._test if self._test else self._file
        self._writer.add(name, status, message, self._file)


def _follow(reporter: Any, recorder: _SympyRecorder, method: str) -> None:
    original = getattr(reporter, method)

    def record_and_report(*arguments: Any, **keywords: Any) -> Any:
        getattr(recorder, method)(*arguments, **keywords)
        return original(*arguments, **keywords)

    setattr(reporter, method, record_and_report)


def patch(runtests: Any) -> None:
    """Patch the module that holds SymPy's runner."""
    if not is_outermost() or not hasattr(runtests, "PyTestReporter"):
        return
    original_start = runtests.PyTestReporter.start
    original_test_file = runtests.SymPyTests.test_file

    def start(reporter: Any, *arguments: Any, **keywords: Any) -> Any:
        if is_outermost():
            reporter.autodev_recorder = _SympyRecorder()
            for method in vars(_SympyRecorder):
                if not method.startswith("_") and hasattr(reporter, method):
                    _follow(reporter, reporter.autodev_recorder, method)
        return original_start(reporter, *arguments, **keywords)

    def test_file(tests: Any, filename: str, *arguments: Any, **keywords: Any) -> Any:
        # The reporter is told of an error in a file's top level before it is told of the file.
        if hasattr(tests._reporter, "autodev_recorder"):
            tests._reporter.autodev_recorder.entering_filename(filename)
        return original_test_file(tests, filename, *arguments, **keywords)

    runtests.PyTestReporter.start = start
    runtests.SymPyTests.test_file = test_file
