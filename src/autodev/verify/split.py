"""Which of a patch's files are tests, or decide how tests run. The rest is source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from autodev.verify.checks import Check
from autodev.workspace.trees import Change

_TEST = re.compile(
    r"^(tests?|testing|spec)/|/(tests|__tests__|testdata)/|(^|/)src/test/|^__tests__/"
    r"|(^|/)(tests?\.\w+|test[_-][^/]*|[^/]*[_.-](test|spec)\.\w+|[^/]*Tests?\.(java|kt|cs|php))$"
)
# The runners that a command may name, and the files that steer them.
_STEERING = {
    r"py|tox|nox": r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml"
    r"|(site|user)customize\.py|pytest\.py|unittest\.py",
    r"make": r"(GNUm|[Mm])akefile",
    r"npm|npx|yarn|jest|mocha": r"package\.json|\.npmrc|(jest|vitest)\.config\.\w+|\.mocharc.*",
}
_CHECK_SCRIPT = re.compile(r"test|check|verify|validate|lint|\bci\b", re.IGNORECASE)


@dataclass(frozen=True)
class Split:
    source: list[Change]
    new_tests: list[Change]
    changed_tests: list[Change]  # existing tests, and anything that steers a check


def split_patch(changes: Sequence[Change], checks: Sequence[Check]) -> Split:
    split = Split([], [], [])
    for change in changes:
        if any(_steers(change, check.command) for check in checks):
            split.changed_tests.append(change)
        elif _TEST.search(change.path):
            (split.changed_tests if change.old else split.new_tests).append(change)
        else:
            split.source.append(change)
    return split


def _steers(change: Change, command: str) -> bool:
    name = PurePosixPath(change.path).name
    if name == "conftest.py":
        return True
    if change.old and _CHECK_SCRIPT.search(change.path) and name in re.split(r"""[\s/"';&|()]""", command):
        return True
    return any(re.search(runner, command) and re.fullmatch(files, name) for runner, files in _STEERING.items())
