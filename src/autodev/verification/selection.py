"""Selects a part of a slow suite: the test files that go with a patch, and the command that runs only those."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from autodev.languages.base import Files, Target
from autodev.languages.registry import FOLDER_MODULES, PROJECT_TYPES, is_test_file, projects_at
from autodev.verification.classify import ClassifiedPatch

_MAX_FILES = 30
_TEST_AFFIX = re.compile(r"^tests?[_-]|[._-](tests?|spec)$|Tests?$")


def related_test_files(patch: ClassifiedPatch, files: Files) -> list[str]:
    """Return the patch's test files, and the test files that are named after a source file that it changes."""
    changed_modules = {_module_name(change.path) for change in patch.source}
    in_patch = [change.path for change in patch.tests if is_test_file(change.path)]
    named_alike = [path for path in files.paths if is_test_file(path) and _tested_module_name(path) in changed_modules]
    return list(dict.fromkeys(in_patch + named_alike))[:_MAX_FILES]


def files_of_tests(tests: Iterable[str], files: Files) -> list[str]:
    """Return the files that hold these tests. Return none if they are many, or a test's name does not show its file."""
    paths = list(dict.fromkeys(name.partition("::")[0] for name in tests))
    if len(paths) <= _MAX_FILES and all(path in files.paths for path in paths):
        return paths
    return []


def command_for_files(command: str, files: Files, folder: str, paths: Sequence[str]) -> str | None:
    """Return a command, for a shell in `folder`, that runs the tests of `command` in these files only.

    The result is None unless `command` is a runner's plain command. Any other may be the only one that works.
    """
    for project_type in PROJECT_TYPES:
        in_language = [path for path in paths if path.endswith(project_type.suffixes)]
        targets = [Target(posixpath.relpath(f"/{path}", f"/{folder}")) for path in in_language]
        if extended := project_type.append_targets(command, targets):
            return extended
    steps = [f"({step}) || status=$?" for path in paths if (step := _command_for_file(command, files, folder, path))]
    if not steps:
        return None
    return "; ".join(["status=0", *steps, "exit $status"])


def _command_for_file(command: str, files: Files, folder: str, path: str) -> str | None:
    for project in projects_at(files, path):
        if not path.endswith(project.suffixes):
            continue
        detected = project.started_in(folder, project.test(Target()) or "")
        if command != detected and not project.is_plain_test_command(command):
            continue
        if for_file := project.test(Target(project.relative_path(path))):
            return project.started_in(folder, for_file)
    return None


def _module_name(source_file: str) -> str:
    """Return `cart` for both `cart.py` and `cart/__init__.py`."""
    path = PurePosixPath(source_file)
    return path.parent.name if path.stem in FOLDER_MODULES else path.stem


def _tested_module_name(test_file: str) -> str:
    """Return `cart` for `test_cart.py`, `cart.spec.js` and `cart/tests.py`."""
    path = PurePosixPath(test_file)
    return _TEST_AFFIX.sub("", path.parent.name if path.stem == "tests" else path.stem)
