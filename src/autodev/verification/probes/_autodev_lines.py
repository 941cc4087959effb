"""Records which of the requested statements run, by inserting a call before each when its module is imported.

A tracer would slow the whole suite, and displace the project's coverage tool. This file must run on Python 3.8.

Each record is a line `FILE_NUMBER LINE [TEST]`. File -1 says that this probe was loaded. Line 0 says that a file ran
without being measured: as a script, or through a custom loader.
"""

from __future__ import annotations

import atexit
import builtins
import os
import sys
from importlib.machinery import SourceFileLoader

# These are bound here, so that a test that mocks `os` neither sees nor breaks the recording.
from os import close, environ, write
from os import open as open_file

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python
if TYPE_CHECKING:
    from typing import Any

_PROBES = os.path.dirname(__file__)
_RECORDS = os.path.join(os.path.dirname(_PROBES), "reports", "ran.lines")
# The request's fields are a mode, and then each file's path and line numbers.
with open(os.path.join(_PROBES, "coverage-request"), encoding="utf-8", errors="surrogateescape") as _file:
    _MODE, *_FIELDS = _file.read().split("\0")
_FILE_NUMBERS = {path: number for number, path in enumerate(_FIELDS[::2])}
_LINES_BY_FILE_NUMBER = _FIELDS[1::2]
_FILE_NAMES = {os.path.basename(path) for path in _FILE_NUMBERS}

_recorded: set[str] = set()
_instrumented_paths: set[str] = set()
_original_get_code = SourceFileLoader.get_code


def _record(entry: str) -> None:
    if _MODE == "by test":
        pytest_test = environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]  # it ends in a phase, such as "(call)"
        entry += " " + (environ.get("AUTODEV_CURRENT_TEST") or pytest_test)
    if entry in _recorded:
        return
    _recorded.add(entry)
    try:
        descriptor = open_file(_RECORDS, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        write(descriptor, f"{entry}\n".encode(errors="replace"))
        close(descriptor)
    except OSError:
        pass  # the probe must never fail the test that is running


def _requested_path(path: object) -> str | None:
    """Return a file's real path if its coverage is requested. Looking at the name first keeps other imports fast."""
    if not isinstance(path, str) or os.path.basename(path) not in _FILE_NAMES:
        return None
    real_path = os.path.realpath(path)
    return real_path if real_path in _FILE_NUMBERS else None


def _get_instrumented_code(loader: Any, name: str) -> Any:
    """Replaces `SourceFileLoader.get_code`, and compiles a requested file with the calls to `_record` added."""
    path = _requested_path(loader.path)
    if not path:
        return _original_get_code(loader, name)
    import ast

    _instrumented_paths.add(path)
    number = _FILE_NUMBERS[path]
    lines = {int(line) for line in _LINES_BY_FILE_NUMBER[number].split()}
    tree = ast.parse(loader.get_data(loader.path), loader.path)
    for node in list(ast.walk(tree)):
        for field in ("body", "orelse", "finalbody"):
            block = getattr(node, field, None)
            if isinstance(block, list):
                _insert_calls(block, number, lines)
    return compile(tree, loader.path, "exec", dont_inherit=True)


def _insert_calls(block: list[Any], file_number: int, lines: set[int]) -> None:
    import ast

    for position, statement in reversed(list(enumerate(block))):
        if statement.lineno in lines and not _must_come_first(statement) and not _is_one_liner(statement):
            call = ast.parse(f"__autodev_record__('{file_number} {statement.lineno}')").body[0]
            for part in ast.walk(call):
                ast.copy_location(part, statement)
            block.insert(position, call)


def _must_come_first(statement: Any) -> bool:
    """Whether the statement is a docstring or a `__future__` import, before which nothing may be inserted."""
    is_docstring = type(statement).__name__ == "Expr" and type(statement.value).__name__ == "Constant"
    return is_docstring or getattr(statement, "module", None) == "__future__"


def _is_one_liner(statement: Any) -> bool:
    """Whether the body is on the statement's line, as in `def f(): return 1`. That line has run once the body has."""
    body = getattr(statement, "body", None)
    if not body:
        return False
    return body[0].lineno == statement.lineno and not _must_come_first(body[0])


def _record_unmeasured(files: list[object]) -> None:
    for file in files:
        path = _requested_path(file)
        if path and path not in _instrumented_paths:
            _record(f"{_FILE_NUMBERS[path]} 0")


def _loaded_files() -> list[object]:
    # Only real modules are asked, because looking at a lazy or mock module can run code.
    return [vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys)]


builtins.__autodev_record__ = _record  # type: ignore[attr-defined]
SourceFileLoader.get_code = _get_instrumented_code  # type: ignore[method-assign, assignment]
_record("-1 0")
_record_unmeasured(getattr(sys, "argv", [])[:1])
atexit.register(lambda: _record_unmeasured(_loaded_files()))
