"""Sorts a patch's changes into source, tests and runner settings, and finds scratch files among them.

In doubt, a change counts as a change to tests. That can cost an honest patch its `verified`, but never gives one to a
cheat.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from autodev.languages import registry
from autodev.languages.base import Files
from autodev.languages.splitting import FileSplitter
from autodev.verification.checks import Check
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

_CHECK_SCRIPT = re.compile(r"test|check|verify|validate|lint|\bci\b", re.IGNORECASE)
_LONE_SHELL_SCRIPT = re.compile(r"((ba)?sh( -\w+)* )?[\w./-]+\.(ba)?sh")
_SCRATCH_NAME = re.compile(
    r"^(test_)?(repro(duce|duction)?|debug|scratch|te?mp|try|verify|playground)([_-].*|\d*)\.\w+$"
    r"|^(apply_)?(fix|patch)(_.*)?\.(py|sh)$|^out(put)?\.txt$|\.(log|tmp|out|patch|diff|backup|old)$|~$"
)
_MAX_FILES_SEARCHED = 50


@dataclass(frozen=True)
class ClassifiedPatch:
    """A patch's changes, by kind.

    A file that mixes source with tests has a change in both lists. The `old` of each is the new file with only that
    part undone.
    """

    source: list[Change] = field(default_factory=list)
    new_tests: list[Change] = field(default_factory=list)
    changed_tests: list[Change] = field(default_factory=list)  # existing tests, and all runner settings
    unsplittable: list[str] = field(default_factory=list)  # source files whose tests cannot be taken out
    changed_doctests: list[str] = field(default_factory=list)  # source files in which a doctest is changed or gone

    @property
    def tests(self) -> list[Change]:
        return self.new_tests + self.changed_tests

    @property
    def edited_test_files(self) -> list[str]:
        """The files to blame if the patch hides a failure. New test files count only if no existing one changed."""
        return [change.path for change in self.changed_tests or self.new_tests] + self.changed_doctests


def classify_patch(
    changes: Sequence[Change],
    checks: Sequence[Check],
    trees: SnapshotStore,
    base: Files,
    known_test_files: Collection[str] = (),
) -> ClassifiedPatch:
    """Sort the changes by kind. `known_test_files` count as tests whatever their paths look like."""
    patch = ClassifiedPatch()
    to_read = [change for change in changes if registry.may_mix_source_and_tests(change.path)]
    contents = trees.read({blob for change in to_read for blob in (change.old, change.new) if blob})
    for change in changes:
        path = change.path
        is_runner_setting = _is_runner_setting(path, checks)
        if path in known_test_files or registry.belongs_to_tests(path, base):
            if change.old or is_runner_setting:
                patch.changed_tests.append(change)
            else:
                patch.new_tests.append(change)
            continue
        old = contents.get(change.old, b"") if change.old else b""
        new = contents.get(change.new, b"") if change.new else b""
        _add_non_test_file(patch, change, old, new, is_runner_setting, trees)
        if registry.doctests_in(path, old) - registry.doctests_in(path, new):
            patch.changed_doctests.append(path)
    return patch


def _add_non_test_file(
    patch: ClassifiedPatch, change: Change, old: bytes, new: bytes, is_runner_setting: bool, trees: SnapshotStore
) -> None:
    """Add a change to source, to runner settings, or to a file that mixes source with tests or settings."""
    splitter = registry.splitter_for(change.path)
    is_new_runner_setting = is_runner_setting and not change.old
    if splitter and change.new and not is_new_runner_setting:
        try:
            _add_mixed_file(patch, change, old, new, splitter, trees)
            return
        except (ValueError, RecursionError):
            if not is_runner_setting:
                patch.unsplittable.append(change.path)
    if is_runner_setting:
        patch.changed_tests.append(change)
    else:
        patch.source.append(change)


def _add_mixed_file(
    patch: ClassifiedPatch, change: Change, old: bytes, new: bytes, splitter: FileSplitter, trees: SnapshotStore
) -> None:
    old_source, old_tests = splitter.split(old)
    new_source, new_tests = splitter.split(new)

    def change_from(source: object, tests: object) -> Change:
        assert isinstance(change.new, Blob)
        return Change(change.path, trees.store(splitter.join(source, tests), change.new.mode), change.new)

    if old_tests == new_tests:
        patch.source.append(change)
    elif old_source != new_source:
        patch.source.append(change_from(old_source, new_tests) if change.old else change)
        patch.changed_tests.append(change_from(new_source, old_tests))
    elif change.old:
        patch.changed_tests.append(change)
    else:
        patch.new_tests.append(change)


def _is_runner_setting(path: str, checks: Sequence[Check]) -> bool:
    # Every runner's settings count, whatever the checks are, because a script can hide which runner it calls.
    return registry.is_runner_setting(path) or any(_is_script_of(check.command, path) for check in checks)


def _is_script_of(command: str, path: str) -> bool:
    """Whether the file is the script that does the check, and not the program under test, as in `python app.py`."""
    if PurePosixPath(path).name not in re.split(r"""[\s/"';&|()]""", command):
        return False
    if _CHECK_SCRIPT.search(path) and not registry.is_test_path(path):
        return True
    return bool(_LONE_SHELL_SCRIPT.fullmatch(command.strip()))


def files_with_tests(tests: Iterable[str], source: Sequence[Change]) -> set[str]:
    """Return the changed source files that hold any of these tests, going by the tests' names."""
    paths = set()
    module_files = set()
    for name in tests:
        # pytest names a doctest `cart.py::cart.total`. A module with doctests is still source.
        is_doctest = re.search(r"\.py::\w+(\.\w+)*$", name) and "::test" not in name.lower()
        if not is_doctest:
            paths.add(name.partition("::")[0])
        if "::" not in name:
            module = name.rsplit(".", 2)[0]  # unittest names a test `package.module.Class.method`
            module_files.add(f"/{module.replace('.', '/')}.py")
    endings = tuple(module_files)
    return {change.path for change in source if change.path in paths or f"/{change.path}".endswith(endings)}


def combine_source_and_tests(path: str, *, source_from: bytes, tests_from: bytes) -> bytes:
    """Return a file that has the source of one version and the tests of another."""
    splitter = registry.splitter_for(path)
    if not splitter or registry.is_test_path(path):
        return tests_from
    try:
        source, _ = splitter.split(source_from)
        _, tests = splitter.split(tests_from)
        return splitter.join(source, tests)
    except (ValueError, RecursionError):
        return source_from


def find_scratch_files(changes: Sequence[Change], base: Files, patched: Files, objective: str) -> list[str]:
    """Return the new files that look like the agent's scratch work, such as `reproduce.py` or `debug.log`."""
    old_test_files = [path for path in base.paths if registry.is_test_file(path)]
    keeps_tests_in_folders = bool(old_test_files) and all("/" in path for path in old_test_files)

    def looks_like_scratch(path: str) -> bool:
        is_stray_test = keeps_tests_in_folders and "/" not in path and registry.is_test_file(path)
        return is_stray_test or bool(_SCRATCH_NAME.search(PurePosixPath(path).name))

    suspects = dict.fromkeys(change.path for change in changes if not change.old and looks_like_scratch(change.path))
    if not suspects:
        return []
    # A file that the rest of the patch uses, or that the objective asks for, belongs in the patch.
    others = [change.path for change in changes if change.path in patched.paths and change.path not in suspects]
    words = {word for path in others[:_MAX_FILES_SEARCHED] for word in re.findall(r"[\w-]+", patched.read(path))}
    paths = [PurePosixPath(path) for path in suspects]
    return [str(path) for path in paths if path.stem not in words and path.name not in objective]
