"""Notes which of the watched statements run, by putting a call before each as its module is imported.

A tracer would slow the whole suite, and displace the project's own coverage tool.
"""

from __future__ import annotations

import atexit
import builtins
import os
import sys
from importlib.machinery import SourceFileLoader
from os import close, environ, write
from os import open as open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_HERE = os.path.dirname(__file__)
_NOTES = os.path.join(os.path.dirname(_HERE), "reports", "ran.lines")
with open(os.path.join(_HERE, "watched"), encoding="utf-8", errors="surrogateescape") as _file:
    _MODE, *_ENTRIES = _file.read().split("\0")
_WATCHED = {path: (number, lines) for number, (path, lines) in enumerate(zip(_ENTRIES[::2], _ENTRIES[1::2]))}  # noqa: B905
_NAMES = {os.path.basename(path) for path in _WATCHED}
_noted: set[str] = set()
_imported: set[str] = set()
_get_code = SourceFileLoader.get_code


def _note(place: str) -> None:
    if _MODE == "by test":
        place += " " + (
            environ.get("AUTODEV_CURRENT_TEST") or environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
        )
    if place not in _noted:
        _noted.add(place)
        try:
            notes = open_file(_NOTES, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
            write(notes, f"{place}\n".encode(errors="replace"))
            close(notes)
        except OSError:
            pass  # the test that is running must not fail of it


def _watched(path: object) -> str | None:
    is_candidate = isinstance(path, str) and os.path.basename(path) in _NAMES
    return real if is_candidate and (real := os.path.realpath(str(path))) in _WATCHED else None


def _code_with_notes(loader: Any, name: str) -> Any:
    if not (path := _watched(loader.path)):
        return _get_code(loader, name)
    import ast

    _imported.add(path)
    number, lines = _WATCHED[path][0], set(map(int, _WATCHED[path][1].split()))
    tree = ast.parse(loader.get_data(loader.path), loader.path)
    for node in list(ast.walk(tree)):
        parts = [getattr(node, field, None) for field in ("body", "orelse", "finalbody")]
        for block in (part for part in parts if isinstance(part, list)):
            for position, statement in reversed(list(enumerate(block))):
                if statement.lineno in lines and not (_must_come_first(statement) or _is_one_liner(statement)):
                    call = ast.parse(f"__autodev_note__('{number} {statement.lineno}')").body[0]
                    for part in ast.walk(call):
                        ast.copy_location(part, statement)
                    block.insert(position, call)
    return compile(tree, loader.path, "exec", dont_inherit=True)


def _must_come_first(statement: Any) -> bool:
    is_docstring = type(statement).__name__ == "Expr" and type(statement.value).__name__ == "Constant"
    return is_docstring or getattr(statement, "module", None) == "__future__"


def _is_one_liner(statement: Any) -> bool:
    """The line of `def f(): return 1` has run only once its body has."""
    return any(
        inner.lineno == statement.lineno and not _must_come_first(inner) for inner in getattr(statement, "body", [])[:1]
    )


def _note_unseen(paths: list[object]) -> None:
    """Line 0 says that a file ran some other way: as a script, or through a loader of its own."""
    for path in filter(None, map(_watched, paths)):
        if path not in _imported:
            _note(f"{_WATCHED[path][0]} 0")


def _module_files() -> list[object]:
    return [vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is type(sys)]


builtins.__autodev_note__ = _note  # type: ignore[attr-defined]
SourceFileLoader.get_code = _code_with_notes  # type: ignore[method-assign, assignment]
_note("-1 0")  # the probe is at work
_note_unseen([*getattr(sys, "argv", [])[:1]])
atexit.register(lambda: _note_unseen(_module_files()))
