"""Has unittest, and so Django's runner, write a row for each test. An empty file means that the run broke off."""

from __future__ import annotations

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python
if TYPE_CHECKING:
    from typing import Any

_REPORTS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "reports")
_CURRENT = "AUTODEV_CURRENT_TEST"


def _new_report() -> str | None:
    """None within a test, whose own runs of tests are none of the project's."""
    if _CURRENT in os.environ or "PYTEST_CURRENT_TEST" in os.environ or not os.path.isdir(_REPORTS):
        return None
    path = os.path.join(_REPORTS, f"{len(os.listdir(_REPORTS)):04}-{os.getpid()}.rows")
    open(path, "w").close()
    return path


def _rows(result: Any, passed: list[str]) -> list[tuple[str, str, str]]:
    """One for each subtest that failed, under its test's name."""
    surprises = [(test, "Unexpected success") for test in result.unexpectedSuccesses]
    failed = sorted(_row(test, "failed", said) for test, said in result.failures + result.errors + surprises)
    decided = {*passed, *(name for name, _, _ in failed)}
    skipped = {_row(test, "skipped", "") for test, _ in result.skipped + result.expectedFailures}
    return [*((name, "passed", "") for name in passed), *failed, *(row for row in skipped if row[0] not in decided)]


def _row(test: Any, status: str, message: str) -> tuple[str, str, str]:
    kind, of_group = type(test).__name__, "unbuilt" if status == "failed" else status
    if kind in ("_FailedTest", "ModuleSkipped"):
        return test._testMethodName, of_group, message
    if kind == "_ErrorHolder":  # as in "setUpClass (module.Class)"
        return test.id().partition("(")[2].rstrip(")"), of_group, message
    return (test.test_case if kind == "_SubTest" else test).id(), status, message


def _watch(unittest: Any) -> None:
    load, run = unittest.TestProgram.parseArgs, unittest.TextTestRunner.run

    def loading(program: Any, *arguments: Any) -> None:
        report = _new_report()
        load(program, *arguments)
        if report:
            os.unlink(report)

    def running(runner: Any, suite: Any) -> Any:
        if not (report := _new_report()):
            return run(runner, suite)
        import json

        passed: list[str] = []
        make, environment = runner._makeResult, os.environ

        def make_result() -> Any:
            result = make()
            start, succeed = result.startTest, result.addSuccess

            def starting(test: Any) -> None:
                environment[_CURRENT] = ascii(test.id())[1:-1]
                start(test)

            def succeeding(test: Any) -> None:
                passed.append(test.id())
                succeed(test)

            result.startTest, result.addSuccess = starting, succeeding
            return result

        runner._makeResult, environment[_CURRENT] = make_result, ""
        try:
            result = run(runner, suite)
        finally:
            del runner._makeResult
            environment.pop(_CURRENT, None)
        with open(report, "w") as file:
            file.writelines(f"{json.dumps(row)}\n" for row in [*_rows(result, passed), None])
        return result

    unittest.TestProgram.parseArgs, unittest.TextTestRunner.run = loading, running


class _Finder:
    """Waits for unittest to be imported, as most processes never need it."""

    def find_spec(self, name: str, *_: object) -> Any:
        spec: Any = PathFinder.find_spec(name) if name == "unittest" else None
        if spec and spec.loader and spec.submodule_search_locations:
            execute = spec.loader.exec_module

            def execute_and_watch(module: Any) -> None:
                execute(module)
                if hasattr(module, "TestProgram"):
                    _watch(module)

            spec.loader.exec_module = execute_and_watch
        return spec


sys.meta_path.insert(0, _Finder())
