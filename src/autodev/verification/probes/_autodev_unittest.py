"""Makes unittest, and so Django's runner, write a JSON row for each test. This file must run on Python 3.8.

The report file is created when a run starts and filled when it ends, so an empty one means that the run broke off.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python
if TYPE_CHECKING:
    from typing import Any

_REPORTS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "reports")
_CURRENT_TEST = "AUTODEV_CURRENT_TEST"


def _create_report() -> str | None:
    """Create an empty report and return its path. Tests that a test runs are not the project's, and get none."""
    if _CURRENT_TEST in os.environ or "PYTEST_CURRENT_TEST" in os.environ or not os.path.isdir(_REPORTS):
        return None
    path = os.path.join(_REPORTS, f"{len(os.listdir(_REPORTS)):04}-{os.getpid()}.rows")
    open(path, "w").close()
    return path


def _rows(result: Any, passed: list[str]) -> list[tuple[str, str, str]]:
    """Return a row for each test. A test has a row for each of its subtests that failed."""
    failures = result.failures + result.errors + [(test, "Unexpected success") for test in result.unexpectedSuccesses]
    rows = [(name, "passed", "") for name in passed]
    rows += sorted(_row(test, "failed", message) for test, message in failures)
    # A test that skips only some of its subtests has a result already.
    has_result = {name for name, _, _ in rows}
    skipped = {_row(test, "skipped", "") for test, _ in result.skipped + result.expectedFailures}
    return rows + [row for row in skipped if row[0] not in has_result]


def _row(test: Any, status: str, message: str) -> tuple[str, str, str]:
    kind = type(test).__name__
    group_status = "unbuilt" if status == "failed" else status
    if kind in ("_FailedTest", "ModuleSkipped"):  # it stands for a module that could not be imported
        return test._testMethodName, group_status, message
    if kind == "_ErrorHolder":  # its id is like "setUpClass (module.Class)"
        return test.id().partition("(")[2].rstrip(")"), group_status, message
    if kind == "_SubTest":
        return test.test_case.id(), status, message
    return test.id(), status, message


def _record_successes(result: Any, passed: list[str]) -> Any:
    """Make a `TestResult` add each test that passes to `passed`, and name the current test in the environment."""
    original_start = result.startTest
    original_add_success = result.addSuccess
    environment = os.environ  # a test may replace `os.environ`

    def start_test(test: Any) -> None:
        environment[_CURRENT_TEST] = ascii(test.id())[1:-1]
        original_start(test)

    def add_success(test: Any) -> None:
        passed.append(test.id())
        original_add_success(test)

    result.startTest = start_test
    result.addSuccess = add_success
    return result


def _patch(unittest: Any) -> None:
    original_parse_args = unittest.TestProgram.parseArgs
    original_run = unittest.TextTestRunner.run

    def parse_args(program: Any, *arguments: Any) -> None:
        # This method imports the tests. If an import exits the process, the empty report is left to show it.
        report = _create_report()
        original_parse_args(program, *arguments)
        if report:
            os.unlink(report)

    def run(runner: Any, suite: Any) -> Any:
        report = _create_report()
        if not report:
            return original_run(runner, suite)
        import json

        passed: list[str] = []
        original_make_result = runner._makeResult
        runner._makeResult = lambda: _record_successes(original_make_result(), passed)
        environment = os.environ
        environment[_CURRENT_TEST] = ""
        try:
            result = original_run(runner, suite)
        finally:
            del runner._makeResult
            environment.pop(_CURRENT_TEST, None)
        with open(report, "w") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in [*_rows(result, passed), None])
        return result

    unittest.TestProgram.parseArgs = parse_args
    unittest.TextTestRunner.run = run


class _UnittestFinder:
    """Patches unittest when it is imported. Most processes never import it, and so pay nothing."""

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "unittest":
            return None
        spec: Any = PathFinder.find_spec(name)
        if spec and spec.loader and spec.submodule_search_locations:
            original_exec_module = spec.loader.exec_module

            def exec_module(module: Any) -> None:
                original_exec_module(module)
                if hasattr(module, "TestProgram"):
                    _patch(module)

            spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, _UnittestFinder())
