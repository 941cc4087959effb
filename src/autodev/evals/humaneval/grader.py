"""Grades solution.py, inside the sandbox: python3 -I grader.py PROBLEM.json

The solution runs in a process of its own, and only plain values come back from it. So it cannot read the tests,
exit or print its way to a pass, or return something that equals everything.
"""

from __future__ import annotations

import json
import marshal
import os
import resource
import signal
import sys
import traceback

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO

CPU_SECONDS = 5
READY = "Grading."


def _plain(value: Any) -> Any:
    """A subclass, such as a Counter, counts as its base."""
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    for container in (list, tuple, set, frozenset):
        if isinstance(value, container):
            return container(map(_plain, value))
    for kind in (bool, int, float, complex, str, bytes):
        if isinstance(value, kind):
            return kind(value)  # type: ignore[arg-type]
    if value is not None:
        raise TypeError(f"the function returned a {type(value).__name__}, which is no plain value")
    return None


def _serve(calls: BinaryIO, answers: BinaryIO) -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    sys.path.insert(0, os.getcwd())
    while True:
        name, arguments, named = marshal.load(calls)
        try:
            answer = "", _plain(getattr(__import__("solution"), name)(*arguments, **named))
        except Exception as error:
            answer = f"{type(error).__name__}: {error}"[:500], None
        answers.write(marshal.dumps(answer))
        answers.flush()


class _SolutionFailed(Exception):
    pass


def _grade(problem: dict[str, str], child: int, calls: BinaryIO, answers: BinaryIO) -> None:
    def candidate(*arguments: Any, **named: Any) -> Any:
        try:
            calls.write(marshal.dumps((problem["entry_point"], arguments, named)))
            calls.flush()
            error, value = marshal.load(answers)
        except (EOFError, OSError):
            is_late = os.waitpid(child, 0)[1] & 0x7F == signal.SIGXCPU
            error = f"It ran for over {CPU_SECONDS} seconds." if is_late else "It ended the process."
        if error:
            raise _SolutionFailed(error)
        return value

    scope: dict[str, Any] = {}
    exec(problem["prompt"], scope)
    scope[problem["entry_point"]] = candidate
    exec(compile(problem["test"], "<test>", "exec"), scope)
    try:
        scope["check"](candidate)
    except _SolutionFailed as error:
        sys.exit(str(error))
    except Exception as error:
        line = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<test>"][-1]
        sys.exit(f"{type(error).__name__} at: " + problem["test"].split("\n")[(line or 1) - 1].strip())


def main(path: str) -> None:
    (calls_out, calls_in), (answers_out, answers_in) = os.pipe(), os.pipe()
    if not (child := os.fork()):
        try:
            os.close(calls_in)
            _serve(open(calls_out, "rb"), open(answers_in, "wb"))  # noqa: SIM115
        finally:
            os._exit(0)
    os.close(calls_out)
    os.close(answers_in)
    with open(path, encoding="utf-8") as file:
        problem = json.load(file)
    os.unlink(path)  # the solution is imported only at the first call
    print(READY, flush=True)
    _grade(problem, child, open(calls_in, "wb"), open(answers_out, "rb"))  # noqa: SIM115


if __name__ == "__main__":
    main(sys.argv[1])
