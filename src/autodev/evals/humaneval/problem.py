"""A HumanEval problem, and the small repository that is made of it: the stub, and tests of its docstring's examples."""

import ast
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from autodev.core.python_code import parse_python
from autodev.evals.suite import Task
from autodev.store.record import RunRecord
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import SnapshotStore

PUBLIC_DATA = "openai/openai_humaneval"
PAPER = "GPT-4 in the AutoDev paper"
SOLUTION = "solution.py"
Code = Annotated[str, Field(max_length=2**20)]
# What stands between a call and its result in an example, as in "f(1) ==> 2".
_RESULT_SEPARATOR = re.compile(r"\s*(#\s*)?(=+>|->|➞|==?|(should )?returns?)\s*")
_LOWERCASE_BOOLEANS = {"true": "True", "false": "False"}
_MAX_EXAMPLE_CHARACTERS = 500


class Problem(Task):
    """A row of HumanEval: a function's signature and docstring, its body, and a `check` function that tests it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str = Field(min_length=1, max_length=200)
    prompt: Code
    entry_point: str  # the function's name
    canonical_solution: Code
    test: Code

    @property
    def name(self) -> str:
        return self.task_id

    @property
    def stub(self) -> str:
        """The source without the function's body."""
        return self.prompt.lstrip("\r\n")

    @property
    def reference(self) -> str:
        """The source with the data set's body."""
        return self.stub + self.canonical_solution

    @property
    def grading_tests(self) -> str:
        """The data set's tests, as a test file. It imports everything, as some tests use the prompt's helpers."""
        case = f"class Tests(unittest.TestCase):\n    def test_all(self):\n        check({self.entry_point})\n"
        return f"import unittest\n\nfrom solution import *\n{self.test}\n\n{case}"

    @property
    def example_tests(self) -> str | None:
        """The docstring's examples as a test file, or None if it has none. A wrong example stays wrong."""
        cases = []
        for number, (call, expected) in enumerate(_find_examples(self.prompt, self.entry_point), 1):
            assertion = "assertAlmostEqual" if isinstance(expected, float) else "assertEqual"
            cases.append(f"\n    def test_{number}(self):\n        self.{assertion}({call}, {expected!r})\n")
        if not cases:
            return None
        head = f"import unittest\n\nfrom solution import {self.entry_point}\n\n\nclass Examples(unittest.TestCase):"
        return head + "".join(cases)

    @model_validator(mode="after")
    def _require_valid_python(self) -> Self:
        _require_function("prompt", self.prompt, self.entry_point)
        _require_function("canonical_solution", self.reference, self.entry_point)
        _require_function("test", self.test, "check")
        return self


def _require_function(key: str, code: str, function: str) -> None:
    """Raise `ValueError` unless the code of the row's `key` parses and defines `function`."""
    module = parse_python(code)
    if not module:
        raise ValueError(f'"{key}" is not valid Python. Correct it, or remove the task.')
    if not any(isinstance(node, ast.FunctionDef) and node.name == function for node in module.body):
        raise ValueError(f'"{key}" does not define `{function}`. Correct it, or remove the task.')


def _find_examples(prompt: str, function: str) -> Iterator[tuple[str, object]]:
    """Yield each call of `function` whose arguments and stated result are literals, with that result."""
    before_call = re.compile(rf"(>>>|\*|-|assert|For example,?:?)?\s*(?={re.escape(function)}\s*\()")
    lines = [line.strip()[:_MAX_EXAMPLE_CHARACTERS] for line in prompt.splitlines()]
    for line, next_line in zip(lines, [*lines[1:], ""], strict=True):
        prefix = before_call.match(line)
        if not prefix:
            continue
        text = line[prefix.end() :]
        call = _leading_call(text)
        if not call:
            continue
        if separator := _RESULT_SEPARATOR.match(text, len(call)):
            expected = text[separator.end() :]
        elif prefix[1] == ">>>":
            expected = next_line
        else:
            continue
        with suppress(ValueError, SyntaxError, TypeError):
            yield call, _parse_literal(expected.removesuffix("."))


def _leading_call(text: str) -> str | None:
    """Return the call at the start of the text, if its arguments are literals."""
    for bracket in re.finditer(r"\)", text):
        candidate = text[: bracket.end()]
        if _is_call_with_literals(candidate):
            return candidate
    return None


def _is_call_with_literals(text: str) -> bool:
    match parse_python(text):
        case ast.Module([ast.Expr(ast.Call(ast.Name(), arguments, keywords))]):
            with suppress(ValueError, TypeError):
                for argument in (*arguments, *(keyword.value for keyword in keywords)):
                    ast.literal_eval(argument)
                return True
    return False


def _parse_literal(text: str) -> object:
    match parse_python(_LOWERCASE_BOOLEANS.get(text, text)):
        case ast.Module([ast.Expr(value)]):
            return ast.literal_eval(value)
    raise ValueError(text)


def make_folder(folder: Path, files: Mapping[str, str]) -> Path:
    """Make a folder of `files`. Its `.venv` is AutoDev's, so that no result depends on the first Python on PATH."""
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8", errors="replace")
    if sys.prefix != sys.base_prefix:
        (folder / ".venv").symlink_to(sys.prefix)
    return folder


def make_repository(folder: Path, files: Mapping[str, str]) -> Path:
    """Make a folder of `files` that is a git repository with no commit."""
    make_folder(folder, files)
    Git.isolated(folder)("init", "--quiet", "--template=")
    return folder


def files_written(record: RunRecord) -> dict[str, bytes]:
    """Return the content of each file that a run changed. A file that was deleted is empty. This blocks."""
    changes = record.changes()
    if not changes:
        return {}
    contents = SnapshotStore(record.directory.trees).read(change.new for change in changes if change.new)
    return {change.path: contents[change.new] if change.new else b"" for change in changes}
