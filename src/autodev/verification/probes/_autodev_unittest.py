"""Makes unittest, and so Django's runner, write a row for each test."""

import os
import sys

from _autodev_rows import RowWriter, is_outermost, name_current_test

TYPE_CHECKING = False  # importing `typing` would slow the start of unittest
if TYPE_CHECKING:
    from typing import Any


class _ResultRecorder:
    """Follows a `TestResult`, and writes each test's rows when the test stops."""

    def __init__(self, writer: RowWriter) -> None:
        self._writer = writer
        self._result: Any = None
        self._passed: Any = []
        self._counts_written: Any = {}  # by the name of one of the result's lists

    def attach(self, result: "Any") -> "Any":
        original_start = result.startTest
        original_stop = result.stopTest
        original_add_success = result.addSuccess

        def start_test(test: "Any") -> None:
            self.write_new_rows()  # a class may have failed to set up
            name_current_test(test.id())
            self._writer.add(test.id(), "started", file=loaded_file(test.id()))
            original_start(test)

        def stop_test(test: "Any") -> None:
            original_stop(test)
            self.write_new_rows()
            self._writer.add(test.id(), "ended")

        def add_success(test: "Any") -> None:
            self._passed.append(test)
            original_add_success(test)

        result.startTest = start_test
        result.stopTest = stop_test
        result.addSuccess = add_success
        self._result = result
        return result

    def write_new_rows(self) -> None:
        """Write what the result has gained. A test has a row for each of its subtests that failed."""
        rows = [_row(test, "passed", "") for test in self._passed]
        self._passed.clear()
        failures = [entry[:2] for entry in self._new("failures") + self._new("errors")]
        failures += [(test, "Unexpected success") for test in self._new("unexpectedSuccesses")]
        rows += sorted(_row(test, "failed", message) for test, message in failures)
        # A test that skips only some of its subtests has a result already.
        has_result = {row[0] for row in rows}
        skipped = {_row(entry[0], "skipped", "") for entry in self._new("skipped") + self._new("expectedFailures")}
        for row in rows + sorted(row for row in skipped if row[0] not in has_result):
            self._writer.add(*row)

    def _new(self, list_name: str) -> "Any":
        entries = getattr(self._result, list_name, [])
        start = self._counts_written.get(list_name, 0)
        self._counts_written[list_name] = len(entries)
        return list(entries[start:])


def _row(test: "Any", status: str, message: str) -> "tuple[str, str, str, str]":
    kind = type(test).__name__
    group_status = "unbuilt" if status == "failed" else status
    if kind in ("_FailedTest", "ModuleSkipped"):  # it stands for a module that could not be imported
        return test._testMethodName, group_status, message, _file_on_path(test._testMethodName)
    if kind == "_ErrorHolder":  # its id is like "setUpClass (module.Class)"
        name = test.id().partition("(")[2].rstrip(")")
        return name, group_status, message, loaded_file(name)
    if kind in ("_SubTest", "_PicklableSubtest"):
        test = test.test_case
    return test.id(), status, message, loaded_file(test.id())


def loaded_file(name: str) -> str:
    """Return the file of the loaded module with which a dotted name starts."""
    while name and name not in sys.modules:
        name = name.rpartition(".")[0]
    file = getattr(sys.modules.get(name), "__file__", None)
    return file if isinstance(file, str) else ""


def _file_on_path(module: str) -> str:
    paths = (os.path.join(folder, *module.split(".")) + ".py" for folder in sys.path)
    return next((os.path.abspath(path) for path in paths if os.path.isfile(path)), "")


def patch(main_module: "Any") -> None:
    """Patch the classes that `unittest.main` defines and imports."""
    program_class = main_module.TestProgram
    runner_class = main_module.runner.TextTestRunner
    original_parse_args = program_class.parseArgs
    original_run = runner_class.run

    def parse_args(program: "Any", *arguments: "Any") -> None:
        # This method imports the tests. If an import exits the process, the empty report is left to show it.
        writer = RowWriter() if is_outermost() else None
        original_parse_args(program, *arguments)
        if writer:
            writer.discard()

    def run(runner: "Any", suite: "Any") -> "Any":
        if not is_outermost():
            return original_run(runner, suite)
        writer = RowWriter()
        recorder = _ResultRecorder(writer)
        original_make_result = runner._makeResult

        def make_result() -> "Any":
            result = recorder.attach(original_make_result())
            if hasattr(suite, "subsuites") and hasattr(suite, "runner_class"):
                __import__("_autodev_django").patch_parallel_suite(suite, result, writer)
            return result

        runner._makeResult = make_result
        try:
            result = original_run(runner, suite)
        finally:
            del runner._makeResult
        recorder.write_new_rows()
        writer.finish()
        return result

    if is_outermost():
        program_class.parseArgs = parse_args
        runner_class.run = run
