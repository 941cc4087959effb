"""Statement coverage for Python: of the lines that a patch changes, or of the code that tests are written for.

A statement is identified by its first line. probes/_autodev_lines.py records which ones run.
"""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from autodev.core.python_code import parse_python
from autodev.core.results import TargetCoverage
from autodev.languages.base import Files
from autodev.languages.registry import is_test_path
from autodev.verification.compare import CheckComparison
from autodev.verification.instrument import CoverageRequest
from autodev.verification.reports.report import TestReport
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_MAX_FILES = 500
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
# A name in backticks, a name before a parenthesis, or a name in snake_case or camelCase.
_CODE_WORD = re.compile(r"`[\w.]*?(\w+)(?:\(\))?`|(\w+)\(|\b(\w+_\w+|\w*[a-z][A-Z]\w*)\b")
_EVERYDAY_WORDS = {"test", "tests", "unit", "function", "method", "module", "file", "case", "cases", "the", "a", "to"}

Lines = dict[str, list[int]]  # the first lines of some statements, by file


class CoverageTarget(NamedTuple):
    """A function, a class or some files that tests are to be written for."""

    name: str
    lines: Lines
    lines_in_functions: Lines  # these run only in a call, and not in an import


def changed_statements(source: Sequence[Change], trees: SnapshotStore) -> Lines:
    """Return the Python statements that these changes add or edit."""
    changes = [(change, change.new) for change in source if change.new and change.path.endswith(".py")][:_MAX_FILES]
    contents = trees.read(new for _, new in changes)
    found = {}
    for change, new in changes:
        statements = list(_statement_ranges(_parse(contents[new])))
        if change.old:
            changed_lines = {line for lines in trees.changed_lines(change.old, new) for line in lines}
            statements = [lines for lines in statements if not changed_lines.isdisjoint(lines)]
        if statements:
            found[change.path] = sorted({lines.start for lines in statements})
    return found


def lines_not_run(statements: Lines, comparisons: Sequence[CheckComparison]) -> dict[str, tuple[int, ...]]:
    """Return the statements that no check ran. A file that some check ran without measuring it is left out."""
    reports = [comparison.reports.after for comparison in comparisons]
    runs = [report.lines for report in reports if report.lines is not None]
    missed = {}
    for path, lines in statements.items():
        if not runs or any(path not in run for run in runs):
            continue
        if not_run := tuple(line for line in lines if all(line not in run[path] for run in runs)):
            missed[path] = not_run
    return missed


def find_targets(objective: str, files: Files, trees: SnapshotStore, tree: str) -> list[CoverageTarget]:
    """Return the functions and classes that the objective names, or else the files, or else all the Python source."""
    sources = [path for path in files.paths if _is_python_source(path)]
    words = _words_of(objective)
    named_files = [path for path in sources if path in words or PurePosixPath(path).name in words]
    if not named_files:
        named_files = [path for path in sources if PurePosixPath(path).stem in words]

    blob_ids = trees.blobs(tree)
    blobs = {path: Blob(0, blob_ids[path]) for path in named_files or sources}
    contents = trees.read(blobs.values())
    texts = {path: contents[blob] for path, blob in blobs.items()}
    code_words = {"".join(groups) for groups in _CODE_WORD.findall(objective)}
    if found := list(definitions(texts, code_words)) or list(definitions(texts, words)):
        return found

    modules = {path: _parse(text) for path, text in list(texts.items())[:_MAX_FILES]}
    if named_files:
        return [_target(path, {path: module}) for path, module in modules.items()]
    return [_target("the Python source", modules)] if modules else []


def definitions(texts: Mapping[str, bytes], names: set[str]) -> Iterator[CoverageTarget]:
    """Yield a target for each function or class in these files that has one of the names."""
    for path, text in texts.items():
        # Searching the text first saves parsing most files.
        if names.intersection(re.findall(r"\b(?:def|class) (\w+)", text.decode(errors="replace"))):
            named = [node for node in ast.walk(_parse(text)) if isinstance(node, _DEFINITIONS) and node.name in names]
            for node in named:
                # In `Cart.total`, the class only says where the method is.
                if not (isinstance(node, ast.ClassDef) and any(member in named for member in node.body)):
                    yield _target(f"{path}::{node.name}", {path: node})


def request_for_targets(targets: Sequence[CoverageTarget]) -> CoverageRequest | None:
    """Return the request to record which tests run the targets' statements, or None if there is no target."""
    lines: Lines = {}
    for target in targets:
        for path, target_lines in target.lines.items():
            lines.setdefault(path, []).extend(target_lines)
    return CoverageRequest(lines, by_test=True) if lines else None


def measure_targets(targets: Sequence[CoverageTarget], comparisons: Sequence[CheckComparison]) -> list[TargetCoverage]:
    """Return each target's coverage before and after the patch, or nothing if no check recorded any."""
    before = [comparison.reports.before for comparison in comparisons]
    after = [comparison.reports.after for comparison in comparisons]
    if not any(report.lines for report in after):
        return []
    new_tests = {name for comparison in comparisons for name in comparison.new}
    return [
        TargetCoverage(
            name=target.name,
            called=any(tests & new_tests for tests in _tests_by_statement(target.lines_in_functions, after)),
            statements=sum(len(lines) for lines in target.lines.values()),
            run_before=len(_tests_by_statement(target.lines, before)),
            run_after=len(_tests_by_statement(target.lines, after)),
        )
        for target in targets
    ]


def _tests_by_statement(statements: Lines, reports: Sequence[TestReport]) -> list[set[str]]:
    """Return, for each of the statements that ran, the tests that ran it."""
    found = []
    for path, lines in statements.items():
        runs = [report.lines[path] for report in reports if report.lines and path in report.lines]
        for line in lines:
            if tests := {test for run in runs for test in run.get(line, ())}:
                found.append(tests)
    return found


def _is_python_source(path: str) -> bool:
    if not path.endswith(".py") or is_test_path(path):
        return False
    return PurePosixPath(path).name not in ("conftest.py", "setup.py")


def _words_of(objective: str) -> set[str]:
    """Return the words of the objective that may name code. Its first word is a verb, so it is left out."""
    words = {word.strip(".") for word in re.findall(r"[\w./-]+", objective)[1:]} - _EVERYDAY_WORDS
    parts_of_dotted_names = {part for word in words for part in word.split(".")} - {"py"}
    return words | parts_of_dotted_names


def _parse(content: bytes) -> ast.AST:
    """Parse a module. One that this version of Python cannot read counts as empty."""
    return parse_python(content) or ast.Module([], [])


def _target(name: str, nodes: Mapping[str, ast.AST]) -> CoverageTarget:
    lines = {}
    lines_in_functions = {}
    for path, node in nodes.items():
        lines[path] = _statements_inside([node])
        lines_in_functions[path] = _statements_inside(part for part in ast.walk(node) if isinstance(part, _FUNCTIONS))
    return CoverageTarget(name, lines, lines_in_functions)


def _statements_inside(parents: Iterable[ast.AST]) -> list[int]:
    bodies = (ast.Module(getattr(parent, "body", []), []) for parent in parents)
    return sorted({lines.start for body in bodies for lines in _statement_ranges(body)})


def _statement_ranges(tree: ast.AST) -> Iterator[range]:
    """Yield the lines of each statement. For one that holds others, such as `if`, yield only the lines of its head."""
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        is_future_import = isinstance(node, ast.ImportFrom) and node.module == "__future__"
        if not isinstance(node, ast.stmt) or is_docstring or is_future_import:
            continue
        if hasattr(node, "body") or isinstance(node, ast.Match):
            ends = [part.end_lineno or 0 for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        else:
            ends = [node.end_lineno or 0]
        yield range(node.lineno, max([node.lineno, *ends]) + 1)
