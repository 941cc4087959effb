"""Running a part of a slow suite: which tests go with a patch, and the command for just those."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from autodev.languages.base import Files, Target, quote_argument
from autodev.languages.python import Python
from autodev.languages.registry import projects_at
from autodev.verification.classify import ClassifiedPatch

_MOST_FILES = 30
_TEST_FILE = re.compile(
    r"(^|/)(test_[^/]*\.py|tests\.py|[^/]*_test\.(py|go)|[^/]*[._-](test|spec)\.[cm]?[jt]sx?|[^/]*Tests?\.java)$"
    r"|(^|/)tests/[^/]*\.rs$"
)
_AFFIX = re.compile(r"^tests?[_-]|[._-](tests?|spec)$|Tests?$")


def is_test_file(path: str) -> bool:
    """One that a runner can be given, unlike a helper or a fixture."""
    return bool(_TEST_FILE.search(path))


def related_tests(patch: ClassifiedPatch, files: Files) -> list[str]:
    """The patch's own, and those that are named after a file that it changes."""
    changed = (PurePosixPath(change.path) for change in patch.source)
    subjects = {path.parent.name if path.stem in ("__init__", "mod", "index") else path.stem for path in changed}

    def subject(path: PurePosixPath) -> str:
        return _AFFIX.sub("", path.parent.name if path.stem == "tests" else path.stem)

    named = (path for path in files.paths if is_test_file(path) and subject(PurePosixPath(path)) in subjects)
    own = (change.path for change in patch.tests if is_test_file(change.path))
    return list(dict.fromkeys([*own, *named]))[:_MOST_FILES]


def files_with(tests: Iterable[str], files: Files) -> list[str]:
    """Empty unless each test's name shows its file."""
    paths = list(dict.fromkeys(name.partition("::")[0] for name in tests))
    return paths if len(paths) <= _MOST_FILES and all(path in files.paths for path in paths) else []


def narrowed(command: str, files: Files, folder: str, paths: Sequence[str]) -> str | None:
    """None unless `command` is a runner's plain one, as the user's own may be the only one that works."""
    if re.fullmatch(Python.runner, command):
        own = [posixpath.relpath(f"/{path}", f"/{folder}") for path in paths if path.endswith(".py")]
        return " ".join([command, *map(quote_argument, own)]) if own else None
    parts = []
    for path in paths:
        for project in projects_at(files, path):
            plain = project.started_in(folder, project.test(Target()) or "")
            is_its_own = command == plain or (not isinstance(project, Python) and re.fullmatch(project.runner, command))
            if is_its_own and path.endswith(project.suffixes) and (part := project.test(Target(project.own(path)))):
                parts.append(f"({project.started_in(folder, part)}) || status=$?")
                break
    return "; ".join(["status=0", *parts, "exit $status"]) if parts else None
