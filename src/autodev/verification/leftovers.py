"""New files that look like the agent's own scratch work."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from autodev.languages.base import Files
from autodev.verification.selection import is_test_file
from autodev.workspace.git.objects import Change

_SCRATCH = re.compile(
    r"^(test_)?(repro(duce|duction)?|debug|scratch|te?mp|try|verify|playground)([_-].*|\d*)\.\w+$"
    r"|^(apply_)?(fix|patch)(_.*)?\.(py|sh)$|^out(put)?\.txt$|\.(log|tmp|out|patch|diff|backup|old)$|~$"
)
_MOST_READ = 50


def find_scratch_files(changes: Sequence[Change], base: Files, now: Files, objective: str) -> list[str]:
    keeps_tests_apart = {"/" in path for path in base.paths if is_test_file(path)} == {True}

    def looks_like_it(path: str) -> bool:
        strays = keeps_tests_apart and "/" not in path and is_test_file(path)
        return bool(strays or _SCRATCH.search(PurePosixPath(path).name))

    suspects = [change.path for change in changes if not change.old and looks_like_it(change.path)]
    others = [change.path for change in changes if change.path in now.paths and change.path not in set(suspects)]
    used = set(re.findall(r"[\w-]+", " ".join(map(now.read, others[:_MOST_READ])))) if suspects else set()
    # One that the objective asks for, or that the rest of the patch uses, belongs there.
    paths = map(PurePosixPath, suspects)
    return [str(path) for path in paths if path.stem not in used and path.name not in objective]
