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
# Files that steer a runner. They count whatever the check's command is, as a script can hide which runner it calls.
_STEERING = re.compile(
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml"
    r"|(site|user)customize\.py|pytest\.py|unittest\.py|(GNUm|[Mm])akefile"
    r"|package\.json|\.npmrc|(jest|vitest)\.config\.\w+|\.mocharc.*"
)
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
    named = name in re.split(r"""[\s/"';&|()]""", command)
    return bool(_STEERING.fullmatch(name) or (named and change.old and _CHECK_SCRIPT.search(change.path)))
