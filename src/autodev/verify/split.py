"""Which of a patch's files are tests, or decide how tests run. The rest is source.

In doubt a file counts as a test. That can cost an honest patch its `verified`, but never gives one to a cheat.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from autodev.verify.checks import Check
from autodev.workspace.trees import Change

_TEST = re.compile(
    r"(^|/)(tests?|spec|__tests__|__snapshots__|testdata)/|^testing/"
    r"|(^|/)(tests?\.\w+|test[_-][^/]*|[^/]*[_.-](test|spec)\.\w+|[^/]*Tests?\.(java|kt|cs|php))$"
)
# These count whatever the check's command is, as a script can hide which runner it calls.
_RUNNER_SETTINGS = re.compile(
    r"(^|/)(conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py|setup\.cfg|pyproject\.toml"
    r"|(site|user)customize\.py|(pytest|unittest)(/__\w+__)?\.py|(GNUm|[Mm])akefile|[Jj]ustfile|CMakeLists\.txt"
    r"|package\.json|\.npmrc|(jest|vitest|vite)\.config\.\w+|\.mocharc[^/]*|\.rspec|Rakefile"
    r"|Cargo\.toml|\.cargo/config(\.toml)?|pom\.xml|build\.gradle(\.kts)?)$"
    r"|^((scripts|bin|tools)/)?(check|verify|run[_-]?tests)(\.\w+)?$"
)
_CHECK_SCRIPT = re.compile(r"test|check|verify|validate|lint|\bci\b", re.IGNORECASE)
_LONE_SHELL_SCRIPT = re.compile(r"((ba)?sh( -\w+)* )?[\w./-]+\.(ba)?sh")


@dataclass(frozen=True)
class Split:
    source: list[Change]
    new_tests: list[Change]
    changed_tests: list[Change]  # existing tests, and anything that steers a check


def split_patch(changes: Sequence[Change], checks: Sequence[Check]) -> Split:
    split = Split([], [], [])
    for change in changes:
        if _RUNNER_SETTINGS.search(change.path) or any(_is_script_of(check.command, change) for check in checks):
            split.changed_tests.append(change)
        elif _TEST.search(change.path):
            (split.changed_tests if change.old else split.new_tests).append(change)
        else:
            split.source.append(change)
    return split


def _is_script_of(command: str, change: Change) -> bool:
    """A file that the command names may also be the program under test, as in `python app.py`."""
    if PurePosixPath(change.path).name not in re.split(r"""[\s/"';&|()]""", command):
        return False
    looks_like_one = _CHECK_SCRIPT.search(change.path) and not _TEST.search(change.path)
    return bool(looks_like_one or _LONE_SHELL_SCRIPT.fullmatch(command.strip()))
