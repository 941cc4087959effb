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

TYPE_CHECKING = False  # importing `typing` would slow down each grading
if TYPE_CHECKING:
    from typing import Any, BinaryIO

CPU_SECONDS = 5
READY = "Grading."


def _to_builtin(value: Any) -> Any:
    """Convert a value to built-in types, which `marshal` can send. A subclass, such as a Counter, becomes its base."""
    if isinstance(value, dict):
        return {_to_builtin(key): _to_builtin(item) for key, item in value.items()}
    for container in (list, tuple, set, frozenset):
        if isinstance(value, container):
            return container(map(_to_builtin, value))
    for kind in (bool, int, float, complex, str, bytes):
        if isinstance(value, kind):
            return kind(value)  # type: ignore[arg-type]
    if value is not None:
        raise TypeError(f"the function returned a {type(value).__name__}, which is no plain value")
    return None


def _serve(calls: BinaryIO, answers: BinaryIO) -> None:
    """In the child: call the solution for each request, and send back an error message and a value."""
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    sys.path.insert(0, os.getcwd())
    while True:
        name, arguments, keywords = marshal.load(calls)
        try:
            function = getattr(__import__("solution"), name)
            answer = ("", _to_builtin(function(*arguments, **keywords)))
        except Exception as error:
            answer = (f"{type(error).__name__}: {error}"[:500], None)
        answers.write(marshal.dumps(answer))
        answers.flush()


class _SolutionFailed(Exception):
    """The solution raised an exception, or its process ended."""


def _grade(problem: dict[str, str], child: int, calls: BinaryIO, answers: BinaryIO) -> None:
    """In the parent: run the problem's `check` on a proxy of the solution. Exit with the reason if it fails."""

    def candidate(*arguments: Any, **keywords: Any) -> Any:
        try:
            calls.write(marshal.dumps((problem["entry_point"], arguments, keywords)))
            calls.flush()
            error, value = marshal.load(answers)
        except (EOFError, OSError):
            _, status = os.waitpid(child, 0)
            timed_out = os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGXCPU
            error = f"It ran for over {CPU_SECONDS} seconds." if timed_out else "It ended the process."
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
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == "<test>"]
        line_number = frames[-1].lineno or 1
        line = problem["test"].split("\n")[line_number - 1]
        sys.exit(f"{type(error).__name__} at: {line.strip()}")


def main(path: str) -> None:
    """Fork the solution's process before the problem is read, so that its memory never holds the tests."""
    read_calls, write_calls = os.pipe()
    read_answers, write_answers = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            os.close(write_calls)
            _serve(open(read_calls, "rb"), open(write_answers, "wb"))  # noqa: SIM115
        finally:
            os._exit(0)
    os.close(read_calls)
    os.close(write_answers)
    with open(path, encoding="utf-8") as file:
        problem = json.load(file)
    os.unlink(path)  # the solution is imported only at the first call
    print(READY, flush=True)
    _grade(problem, child, open(write_calls, "wb"), open(read_answers, "rb"))  # noqa: SIM115


if __name__ == "__main__":
    main(sys.argv[1])
