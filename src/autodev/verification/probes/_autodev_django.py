"""Makes Django's parallel runner give the results that its serial one would.

Its workers pickle each failure, and the whole run crashes at one that cannot be pickled. Without tblib, that is any
failure. Only the check's suite is changed, and none of Django's classes, as Django's tests test those.
"""

import pickle
import traceback
from functools import partial
from typing import Any
from unittest import suite as unittest_suite

from _autodev_unittest import loaded_file

_writers: "list[Any]" = []  # the report, in the main process and in the workers that were forked from it


class _Description:
    """Stands for a test where only its id and its text are needed."""

    failureException = AssertionError

    def __init__(self, test: Any) -> None:
        self._id: str = test.id()
        self._text = str(test)

    def id(self) -> str:
        return self._id

    def shortDescription(self) -> None:
        return None

    def __str__(self) -> str:
        return self._text


class _PicklableSubtest(_Description):
    """Stands for a subtest whose test or parameters cannot be pickled."""

    def __init__(self, subtest: Any) -> None:
        super().__init__(subtest)
        self.test_case = _Description(subtest.test_case)


def _can_pickle(value: object) -> bool:
    try:
        pickle.loads(pickle.dumps(value))
    except Exception:
        return False
    return True


def _picklable_error(error: Any) -> Any:
    """Return the result of `sys.exc_info()`, or if that cannot be pickled, one that holds its traceback as text."""
    if _can_pickle(error):
        return error
    kind, value, frames = error
    while frames and "__unittest" in frames.tb_frame.f_globals:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(kind, value, frames))
    substitute = AssertionError if issubclass(kind, AssertionError) else Exception
    return substitute, substitute("in a parallel worker:\n" + text), None


def _is_class_or_module(test: Any) -> bool:
    return type(test).__name__ == "_ErrorHolder"


def _make_worker_runner(runner_class: Any, **options: Any) -> Any:
    """Make the runner of one worker process, with a result whose events can all be pickled."""
    runner = runner_class(**options)
    base: Any = runner.resultclass

    class WorkerResult(base):  # type: ignore[misc]
        """Records events for the main process. Some versions would blame a test for its class's failure or skip."""

        def startTest(self, test: Any) -> None:
            for writer in _writers:
                writer.add(test.id(), "started", file=loaded_file(test.id()))
            super().startTest(test)

        def stopTest(self, test: Any) -> None:
            super().stopTest(test)
            for writer in _writers:
                writer.add(test.id(), "ended")

        def addError(self, test: Any, error: Any) -> None:
            if _is_class_or_module(test):
                self.events.append(("addForGroup", 0, "addError", test.id(), _picklable_error(error)))
            else:
                super().addError(test, _picklable_error(error))

        def addSkip(self, test: Any, reason: str) -> None:
            if _is_class_or_module(test):
                self.events.append(("addForGroup", 0, "addSkip", test.id(), reason))
            else:
                super().addSkip(test, reason)

        def addFailure(self, test: Any, error: Any) -> None:
            super().addFailure(test, _picklable_error(error))

        def addExpectedFailure(self, test: Any, error: Any) -> None:
            super().addExpectedFailure(test, _picklable_error(error))

        def addSubTest(self, test: Any, subtest: Any, error: Any) -> None:
            if error is not None:
                error = _picklable_error(error)
                if not _can_pickle(subtest):
                    subtest = _PicklableSubtest(subtest)
            super().addSubTest(test, subtest, error)

    runner.resultclass = WorkerResult
    return runner


def patch_parallel_suite(suite: Any, result: Any, writer: Any) -> None:
    """Patch a `ParallelTestSuite`, and the result to which it replays the workers' events."""

    def add_for_group(_test: Any, method: str, description: str, detail: Any) -> None:
        getattr(result, method)(vars(unittest_suite)["_ErrorHolder"](description), detail)

    _writers[:] = [writer]
    result.addForGroup = add_for_group
    suite.runner_class = partial(_make_worker_runner, suite.runner_class)
