"""Which Python statements to watch, and what their running shows: of a patch, or of the code that tests are for."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from autodev.core.python_code import parse_python
from autodev.core.results import TargetCoverage
from autodev.languages.base import Files
from autodev.verification.classify import TEST_PATH
from autodev.verification.compare import CheckComparison
from autodev.verification.reports.report import TestReport
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_MOST_FILES = 500
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_DEFINITIONS = (*_FUNCTIONS, ast.ClassDef)
_CODE_WORD = re.compile(r"`[\w.]*?(\w+)(?:\(\))?`|(\w+)\(|\b(\w+_\w+|\w*[a-z][A-Z]\w*)\b")
_EVERYDAY_WORDS = {"test", "tests", "unit", "function", "method", "module", "file", "case", "cases", "the", "a", "to"}
Lines = dict[str, list[int]]


class CoverageTarget(NamedTuple):
    """What tests are to be written for."""

    name: str
    lines: Lines
    calls: Lines  # those that only a call can run, unlike an import


def changed_statements(source: Sequence[Change], trees: SnapshotStore) -> Lines:
    changes = [(c.path, c.old, c.new) for c in source if c.new and c.path.endswith(".py")][:_MOST_FILES]
    contents, found = trees.read(new for _, _, new in changes), {}
    for path, old, new in changes:
        changed = {line for span in trees.changed_lines(old, new) for line in span} if old else None
        spans = _statements(_parsed(contents[new]))
        found[path] = sorted({span.start for span in spans if changed is None or not changed.isdisjoint(span)})
    return {path: lines for path, lines in found.items() if lines}


def lines_not_run(
    watched: Mapping[str, Sequence[int]], findings: Sequence[CheckComparison]
) -> dict[str, tuple[int, ...]]:
    """Nothing is said of a file that some check ran without being followed."""
    runs = [lines for finding in findings if (lines := finding.reports.after.lines) is not None]
    followed = (path for path in watched if runs and all(path in lines for lines in runs))
    missed = {path: tuple(n for n in watched[path] if all(n not in lines[path] for lines in runs)) for path in followed}
    return {path: lines for path, lines in missed.items() if lines}


def find_subjects(objective: str, files: Files, trees: SnapshotStore, base: str) -> list[CoverageTarget]:
    """The functions and classes that the objective names; else the files; else all of the Python source."""
    sources = [path for path in files.paths if path.endswith(".py") and not TEST_PATH.search(path)]
    sources = [path for path in sources if path.rpartition("/")[2] not in ("conftest.py", "setup.py")]
    words = {word.strip(".") for word in re.findall(r"[\w./-]+", objective)[1:]} - _EVERYDAY_WORDS
    words |= {part for word in words for part in word.split(".")} - {"py"}
    named = [path for path in sources if {path, path.rpartition("/")[2]} & words]
    named = named or [path for path in sources if path.rpartition("/")[2].removesuffix(".py") in words]
    blobs = trees.blobs(base)
    contents = trees.read(Blob(0, blobs[path]) for path in named or sources)
    texts = {path: contents[Blob(0, blobs[path])] for path in named or sources}
    for names in ({"".join(match) for match in _CODE_WORD.findall(objective)}, words):
        if found := list(definitions(texts, names)):
            return found
    modules = {path: _parsed(text) for path, text in list(texts.items())[:_MOST_FILES]}
    if named:
        return [_subject(path, {path: module}) for path, module in modules.items()]
    return [_subject("the Python source", modules)] if modules else []


def coverage(subjects: Sequence[CoverageTarget], findings: Sequence[CheckComparison]) -> Iterator[TargetCoverage]:
    new_tests = {name for finding in findings for name in finding.new}

    def ran(watched: Lines, reports: list[TestReport]) -> list[set[str]]:
        """For each statement that ran, the tests that ran it."""
        places = ((path, line) for path, lines in watched.items() for line in lines)
        tests = ([(report.lines or {}).get(path, {}).get(line, set()) for report in reports] for path, line in places)
        return [found for sets in tests if (found := set().union(*sets))]

    for subject in subjects if any(finding.reports.after.lines for finding in findings) else ():
        before, after = [f.reports.before for f in findings], [f.reports.after for f in findings]
        called = any(tests & new_tests for tests in ran(subject.calls, after))
        counts = (
            sum(map(len, subject.lines.values())),
            len(ran(subject.lines, before)),
            len(ran(subject.lines, after)),
        )
        yield TargetCoverage(subject.name, called, *counts)


def definitions(texts: Mapping[str, bytes], names: set[str]) -> Iterator[CoverageTarget]:
    for path, text in texts.items():
        if names.intersection(re.findall(r"\b(?:def|class) (\w+)", text.decode(errors="replace"))):
            for node in ast.walk(_parsed(text)):
                if isinstance(node, _DEFINITIONS) and node.name in names:
                    yield _subject(f"{path}::{node.name}", {path: node})


def _parsed(content: bytes) -> ast.AST:
    """Empty if this Python cannot read it."""
    return parse_python(content) or ast.Module([], [])


def _subject(name: str, nodes: Mapping[str, ast.AST]) -> CoverageTarget:
    def within(parents: Iterable[ast.AST]) -> list[int]:
        bodies = (ast.Module(getattr(parent, "body", []), []) for parent in parents)
        return sorted({span.start for body in bodies for span in _statements(body)})

    functions = {
        path: [part for part in ast.walk(node) if isinstance(part, _FUNCTIONS)] for path, node in nodes.items()
    }
    lines = {path: within([node]) for path, node in nodes.items()}
    return CoverageTarget(name, lines, {path: within(found) for path, found in functions.items()})


def _statements(tree: ast.AST) -> Iterator[range]:
    """The lines of each, and of one that holds others only its head."""
    for node in ast.walk(tree):
        is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
        if isinstance(node, ast.stmt) and not is_docstring and getattr(node, "module", "") != "__future__":
            head = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
            ends = [
                part.end_lineno or 0 for part in (head if hasattr(node, "body") or hasattr(node, "cases") else [node])
            ]
            yield range(node.lineno, max([node.lineno, *ends]) + 1)
