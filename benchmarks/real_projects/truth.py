"""What a project's own commands say of a tree. None of AutoDev's code is used.

Only exit codes are read, except that a type checker's errors are kept, to tell new ones from old ones.
"""

import hashlib
import json
import re
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from benchmarks.real_projects.history import CheckoutHistory
from benchmarks.real_projects.projects import TIMED_OUT, CorpusProject, open_copy

TYPES_STAGE = "types"
_MAX_OUTPUT = 6000


@dataclass(frozen=True)
class StagesResult:
    """One run of the owner's commands, which ends at the first that fails."""

    failed_stage: str | None
    seconds: float
    output: str
    type_errors: Sequence[str] = ()  # the type checker's lines that hold the word "error", without their numbers
    timed_out: bool = False

    @property
    def failed_before_types(self) -> bool:
        return self.failed_stage not in (None, TYPES_STAGE)

    def has_only_type_errors_of(self, base: "StagesResult") -> bool:
        """Whether only the type check fails, and with no error that the base lacks."""
        if self.failed_stage != TYPES_STAGE or base.failed_stage != TYPES_STAGE:
            return False
        return Counter(self.type_errors) <= Counter(base.type_errors)


def run_stages(project: CorpusProject, history: CheckoutHistory, tree: str, tests: Sequence[str]) -> StagesResult:
    """Run the owner's commands on a tree, or read the result from disk. `tests` matters only for a long suite."""
    arguments = []
    if project.is_partial:
        arguments = sorted(history.files(tree).intersection(tests))
        if not arguments:
            return StagesResult(None, 0, "None of the commit's test files exists in this tree.")
    key = hashlib.sha256(json.dumps([tree, project.stages, project.variables, arguments]).encode()).hexdigest()
    cache = project.data / "truth" / f"{key[:16]}.json"
    if cache.exists():
        return StagesResult(**json.loads(cache.read_text()))
    result = run_stages_uncached(project, history, tree, arguments)
    cache.parent.mkdir(exist_ok=True)
    cache.write_text(json.dumps(asdict(result), indent=1))
    return result


def run_stages_uncached(
    project: CorpusProject, history: CheckoutHistory, tree: str, arguments: Sequence[str] = ()
) -> StagesResult:
    failed_stage = None
    output = ""
    with open_copy(project, committed=b"", uncommitted=history.diff(history.newest, tree)) as copy:
        start = time.monotonic()
        for stage, command in project.stages.items():
            process = copy.run_confined(["bash", "-c", f"exec 2>&1; {command}", "bash", *arguments])
            output += process.stdout + process.stderr
            if process.returncode != 0:
                failed_stage = stage
                break
        seconds = round(time.monotonic() - start, 2)
    type_errors = []
    if failed_stage == TYPES_STAGE:
        type_errors = [re.sub(r"\d+", "", line) for line in process.stdout.splitlines() if "error" in line]
    return StagesResult(failed_stage, seconds, output[-_MAX_OUTPUT:], type_errors, process.returncode == TIMED_OUT)
