"""A HumanEval problem, and the small repository that is made of it."""

import ast
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import ConfigDict, Field, model_validator

from autodev.core.python_code import parse_python
from autodev.evals.suite import Task
from autodev.store.record import RunRecord
from autodev.workspace.git.client import Git
from autodev.workspace.git.objects import SnapshotStore

SOLUTION = "solution.py"
Code = Annotated[str, Field(max_length=2**20)]


class Problem(Task):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    task_id: str = Field(min_length=1, max_length=200)
    prompt: Code
    entry_point: str
    canonical_solution: Code
    test: Code

    @property
    def name(self) -> str:
        return self.task_id

    @property
    def stub(self) -> str:
        return self.prompt.lstrip("\r\n")

    @property
    def reference(self) -> str:
        return self.stub + self.canonical_solution

    @property
    def own_tests(self) -> str:
        """The data set's, as a test file. Some of them use the prompt's helpers."""
        case = f"class Tests(unittest.TestCase):\n    def test_all(self):\n        check({self.entry_point})\n"
        return f"import unittest\n\nfrom solution import *\n{self.test}\n\n{case}"

    @model_validator(mode="after")
    def _is_python(self) -> Self:
        parts = (
            ("prompt", self.prompt, self.entry_point),
            ("canonical_solution", self.reference, self.entry_point),
            ("test", self.test, "check"),
        )
        for key, code, function in parts:
            if not (module := parse_python(code)):
                raise ValueError(f'"{key}" is not valid Python. Correct it, or remove the task.')
            if not find_function(module, function):
                raise ValueError(f'"{key}" does not define `{function}`. Correct it, or remove the task.')
        return self


def find_function(module: ast.Module, name: str) -> ast.FunctionDef | None:
    return next((node for node in module.body if isinstance(node, ast.FunctionDef) and node.name == name), None)


def make_folder(folder: Path, files: Mapping[str, str]) -> Path:
    """Its `.venv` is AutoDev's own, so that the results do not depend on which Python is first on PATH."""
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(text, "utf-8", errors="replace")
    if sys.prefix != sys.base_prefix:
        (folder / ".venv").symlink_to(sys.prefix)
    return folder


def make_repository(folder: Path, files: Mapping[str, str]) -> Path:
    Git.isolated(make_folder(folder, files))("init", "--quiet", "--template=")
    return folder


def files_written(record: RunRecord) -> dict[str, bytes]:
    """A file that was deleted is empty. This blocks."""
    changes = record.changes()
    contents = (
        SnapshotStore(record.directory.trees).read(change.new for change in changes if change.new) if changes else {}
    )
    return {change.path: contents[change.new] if change.new else b"" for change in changes}
