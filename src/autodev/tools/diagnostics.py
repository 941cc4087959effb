"""Finds the syntax and lint errors that an edit introduces. Errors that the file already had are not reported."""

import json
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from shlex import quote
from typing import NamedTuple

from autodev.core.concurrency import run_in_thread
from autodev.languages.base import Files
from autodev.languages.registry import PROJECT_TYPES, projects_at
from autodev.languages.syntax import syntax_errors
from autodev.sandbox.protocol import Sandbox
from autodev.tools.file_access import FileEdit

_TIMEOUT_SECONDS = 5
_MAX_FILE_LENGTH = 2**19
_MAX_ERRORS_SHOWN = 10
_MAX_MESSAGE_LENGTH = 200
_EXIT_NOT_FOUND = 127
_ERROR_LINE = re.compile(r"^[^\n]*?:(\d+):(?:\d+:?)? (.+)$", re.MULTILINE)  # PATH:LINE[:COLUMN]: MESSAGE
_JSON_WITH_COMMENTS = re.compile(r"(^|/)(\.|[tj]sconfig)")  # the tools that read such paths allow comments in them


class Diagnostic(NamedTuple):
    """One syntax or lint error."""

    line: int
    message: str

    @property
    def kind(self) -> str:
        """The message without its numbers, which may change when lines move."""
        return re.sub(r"\d+", "", self.message)


class EditDiagnostics:
    """Checks a file before and after each edit."""

    def __init__(self, sandbox: Sandbox, base_files: Callable[[], Files]) -> None:
        self._sandbox = sandbox
        self._base_files = base_files
        self._unusable_programs: set[str] = set()  # they are missing, or too slow to follow each edit

    async def new_errors(self, edit: FileEdit) -> str:
        """Describe the syntax and lint errors that an edit introduced, or return "" if there are none."""
        path = edit.path
        if not path or len(edit.new_text) > _MAX_FILE_LENGTH:
            return ""
        old_text = edit.old_text or ""
        if after := await self._syntax_errors(path, edit.new_text):
            before = await self._syntax_errors(path, old_text)
            return _describe("syntax", path, _introduced(before, old_text, after, edit.new_text))

        after = await self._lint_errors(path, edit.new_text)
        # If the old text could not be parsed, there is no telling which of its lint errors are new.
        if not after or await self._syntax_errors(path, old_text):
            return ""
        before = await self._lint_errors(path, old_text) if old_text else []
        return _describe("lint", path, _introduced(before, old_text, after, edit.new_text))

    async def _syntax_errors(self, path: str, text: str) -> list[Diagnostic]:
        if path.endswith(".json"):
            return _json_errors(path, text)
        for kind in PROJECT_TYPES:
            if kind.stdin_syntax_check and path.endswith(kind.suffixes):
                if kind.is_surely_valid(text):
                    return []
                return _parse_errors(await self._run_on_text(kind.stdin_syntax_check, ".", text) or "")
        errors = await run_in_thread(syntax_errors, path, text)
        return _parse_errors("\n".join(errors or ()))

    async def _lint_errors(self, path: str, text: str) -> list[Diagnostic]:
        """Return the errors from the first of the project's quick linters that is installed."""
        for project in projects_at(await run_in_thread(self._base_files), path):
            if not path.endswith(project.suffixes):
                continue
            for command in project.quick_linters(project.relative_path(path)):
                output = await self._run_on_text(command, project.folder, text)
                if output is not None:
                    return _parse_errors(output)
        return []

    async def _run_on_text(self, command: str, folder: str, text: str) -> str | None:
        """Run a command in a folder of the repository, with `text` as its input. None if its program is unusable."""
        program = command.partition(" ")[0]
        if program in self._unusable_programs:
            return None
        input_file = f"{self._sandbox.tmp}/.edited"
        await self._sandbox.write(input_file, text.encode(errors="surrogateescape"))
        script = f"{{ cd {quote(f'{self._sandbox.root}/{folder}')} && {command}; }} <{quote(input_file)} 2>/dev/null"
        result = await self._sandbox.execute(script, _TIMEOUT_SECONDS)
        if result.exit_code in (None, _EXIT_NOT_FOUND):
            self._unusable_programs.add(program)
            return None
        return result.output.head.decode(errors="replace")


def _introduced(
    before: Sequence[Diagnostic], old_text: str, after: Sequence[Diagnostic], new_text: str
) -> list[Diagnostic]:
    """Return the errors in `after` that have no counterpart in `before`.

    An edit moves line numbers, so errors are matched by their kind and the text of their line. An error on a line that
    the edit changed is still old, unless the file has more errors of that kind than it had.
    """
    unmatched_old = Counter((error.kind, _line_text(old_text, error.line)) for error in before)
    increased_kinds = Counter(error.kind for error in after) - Counter(error.kind for error in before)
    new = []
    for error in after:
        key = (error.kind, _line_text(new_text, error.line))
        if unmatched_old[key]:
            unmatched_old[key] -= 1
        elif error.kind in increased_kinds:
            new.append(error)
    return new


def _line_text(text: str, number: int) -> str:
    """Return a line by its number. It is empty if the text has no such line."""
    lines = text.split("\n", number)
    return lines[number - 1].strip() if 0 < number <= len(lines) else ""


def _describe(category: str, path: str, errors: Sequence[Diagnostic]) -> str:
    if not errors:
        return ""
    lines = [f"This edit brought {category} errors:"]
    lines += [f"{path}:{error.line}: {error.message[:_MAX_MESSAGE_LENGTH]}" for error in errors[:_MAX_ERRORS_SHOWN]]
    if len(errors) > _MAX_ERRORS_SHOWN:
        lines.append(f"[and {len(errors) - _MAX_ERRORS_SHOWN} more]")
    return "\n".join(lines)


def _parse_errors(output: str) -> list[Diagnostic]:
    """Read a checker's output, which is either ESLint's JSON or a line for each error."""
    with suppress(ValueError, LookupError, TypeError):
        messages = json.loads(output)[0]["messages"]
        return [Diagnostic(message["line"], message["message"]) for message in messages if "line" in message]
    return [Diagnostic(int(line), message) for line, message in _ERROR_LINE.findall(output)]


def _json_errors(path: str, text: str) -> list[Diagnostic]:
    if not text or _JSON_WITH_COMMENTS.search(path):
        return []
    try:
        json.loads(text.removeprefix("\ufeff"), parse_int=str)  # `int` refuses very long numbers, which JSON allows
    except json.JSONDecodeError as error:
        return [Diagnostic(error.lineno, error.msg)]
    except RecursionError:
        pass  # nesting that is too deep for Python may still be valid
    return []
