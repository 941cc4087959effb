"""The syntax and lint errors that an edit brought. Those that the file already had are not the agent's concern."""

import json
import re
from collections import Counter
from contextlib import suppress
from shlex import quote
from typing import NamedTuple

from autodev.core.concurrency import run_in_thread
from autodev.core.python_code import parse_python
from autodev.languages.base import Files
from autodev.languages.registry import projects_at
from autodev.retrieval.grammars import syntax_errors
from autodev.sandbox.protocol import Sandbox

_SECONDS = 5
_MOST_BYTES, _MOST_SHOWN = 2**19, 10
_NOT_FOUND = 127
_COMPILE = (
    "import sys\ntry: compile(sys.stdin.buffer.read(), '-', 'exec')\n"
    "except SyntaxError as error: print('-:%s: %s' % (error.lineno, error.msg))"
)
_FINDING = re.compile(r"^[^\n]*?:(\d+):(?:\d+:?)? (.+)$", re.MULTILINE)


class Diagnostic(NamedTuple):
    line: int
    message: str


class EditDiagnostics:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._given_up: set[str] = set()  # linters that are missing, or too slow to follow each edit

    async def brought(self, path: str, earlier: str | None, text: str, files: Files) -> str:
        """`path` is from the repository's root. Empty if there are none."""
        if len(text) > _MOST_BYTES:
            return ""
        if found := await self._syntax(path, text):
            kind, old = "syntax", await self._syntax(path, earlier or "")
        elif (found := await self._lint(path, text, files)) and not await self._syntax(path, earlier or ""):
            kind, old = "lint", await self._lint(path, earlier, files) if earlier else []
        else:
            return ""
        known, new = Counter(_identity(problem, earlier or "") for problem in old), []
        # One on a line that the edit changed is still old, if as many like it have gone.
        excess = Counter(_kind(problem) for problem in found) - Counter(_kind(problem) for problem in old)
        for problem in found:
            known[identity := _identity(problem, text)] -= 1
            if known[identity] < 0 < excess[_kind(problem)]:
                new.append(f"{path}:{problem.line}: {problem.message[:200]}")
        more = [f"[and {len(new) - _MOST_SHOWN} more]"] * (len(new) > _MOST_SHOWN)
        return "\n".join([f"This edit brought {kind} errors:", *new[:_MOST_SHOWN], *more]) if new else ""

    async def _syntax(self, path: str, text: str) -> list[Diagnostic]:
        if path.endswith(".json"):
            return _json_errors(text) if text and not re.search(r"(^|/)(\.|[tj]sconfig)", path) else []
        if not path.endswith(".py"):
            errors = await run_in_thread(syntax_errors, path, text)
            return _findings("\n".join(errors or ()))
        if parse_python(text.encode(errors="surrogateescape")):
            return []
        # The project's own Python may be newer than this one, and has the last word.
        return _findings(await self._output("python3", f"python3 -ISW ignore -c {quote(_COMPILE)}", text) or "")

    async def _lint(self, path: str, text: str, files: Files) -> list[Diagnostic]:
        for project in (project for project in projects_at(files, path) if path.endswith(project.suffixes)):
            for command in project.quick_linters(project.own(path)):
                placed = f"cd {quote(f'{self._sandbox.root}/{project.place}')} && {command}"
                if (output := await self._output(command.partition(" ")[0], placed, text)) is not None:
                    return _findings(output)
        return []

    async def _output(self, program: str, command: str, text: str) -> str | None:
        if program in self._given_up:
            return None
        await self._sandbox.write(file := f"{self._sandbox.tmp}/.edited", text.encode(errors="surrogateescape"))
        result = await self._sandbox.execute(f"{{ {command}; }} <{quote(file)} 2>/dev/null", _SECONDS)
        if result.exit_code in (None, _NOT_FOUND):
            self._given_up.add(program)
            return None
        return result.output.head.decode(errors="replace")


def _findings(output: str) -> list[Diagnostic]:
    with suppress(ValueError, LookupError, TypeError):  # ESLint's
        return [
            Diagnostic(found["line"], found["message"])
            for found in json.loads(output)[0]["messages"]
            if "line" in found
        ]
    return [Diagnostic(int(line), message) for line, message in _FINDING.findall(output)]


def _json_errors(text: str) -> list[Diagnostic]:
    try:
        with suppress(RecursionError):
            json.loads(text.removeprefix("\ufeff"), parse_int=str)
    except json.JSONDecodeError as error:
        return [Diagnostic(error.lineno, error.msg)]
    return []


def _kind(problem: Diagnostic) -> str:
    return re.sub(r"\d+", "", problem.message)


def _identity(problem: Diagnostic, text: str) -> tuple[str, str]:
    """By the text of its line, as an edit moves the numbers."""
    return _kind(problem), "".join(text.split("\n", problem.line)[problem.line - 1 : problem.line]).strip()
