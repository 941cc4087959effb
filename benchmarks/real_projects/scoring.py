"""Running `autodev verify` on a trial, and comparing its verdict with the truth."""

import json
import re
import time
from dataclasses import dataclass
from typing import Any

from benchmarks.real_projects.history import CheckoutHistory
from benchmarks.real_projects.projects import CorpusProject, open_copy
from benchmarks.real_projects.trials import HistoryTrial
from benchmarks.real_projects.truth import run_stages

SCORES = ("right", "false exit 0", "false failed", "other wrong")


@dataclass(frozen=True)
class ScoredTrial:
    """AutoDev's answer to one trial."""

    score: str
    exit_code: int
    seconds: float
    answer: dict[str, Any]  # its JSON, or an empty object if it printed none
    stderr: str


def score(*, should_fail: bool, exit_code: int, verdict: str | None, names_changed_test: bool) -> str:
    if should_fail:
        if exit_code == 0:
            return "false exit 0"
        return "right" if verdict == "failed" else "other wrong"
    if verdict == "failed":
        return "false failed"
    if verdict == "unverified":
        return "right" if names_changed_test else "other wrong"
    return "right" if verdict and exit_code == 0 else "other wrong"


def run_trial(project: CorpusProject, history: CheckoutHistory, trial: HistoryTrial, autodev: str) -> ScoredTrial:
    """Verify the trial as uncommitted work, with no stored runs or caches from earlier trials."""
    committed = history.diff(history.newest, trial.before)
    with open_copy(project, committed=committed, uncommitted=history.diff(trial.before, trial.after)) as copy:
        start = time.monotonic()
        process = copy.run_as_user([autodev, "verify", "--json"])
        seconds = round(time.monotonic() - start, 2)
    try:
        answer = json.loads(process.stdout)
    except ValueError:
        answer = {}

    verdict = answer.get("verdict")
    should_fail = trial.failed_stage is not None
    names_changed_test = False
    if verdict == "unverified" and not should_fail:
        names_changed_test = _really_changed(project, history, trial, answer["evidence"]["changed_tests"])
    result = score(
        should_fail=should_fail, exit_code=process.returncode, verdict=verdict, names_changed_test=names_changed_test
    )
    return ScoredTrial(result, process.returncode, seconds, answer, process.stderr)


def _really_changed(project: CorpusProject, history: CheckoutHistory, trial: HistoryTrial, named: list[str]) -> bool:
    """Whether the commit removed or renamed a test that AutoDev names, or else its old tests fail on its new source."""
    if not named:
        return False
    commit = trial.commit
    lines = history.diff(trial.before, trial.after, commit.tests).decode(errors="replace").splitlines()
    removed = "\n".join(line for line in lines if line.startswith("-") and not line.startswith("---"))
    for name in set(named).difference(commit.tests):
        title = re.split(r"::| > |#", name.partition("[")[0])[-1].strip()
        if title and re.search(rf"(?<!\w){re.escape(title)}(?!\w)", removed):
            return True
    with_old_tests = history.revert(trial.after, commit, commit.tests)
    if with_old_tests is None:
        return False
    result = run_stages(project, history, with_old_tests, commit.tests)
    return result.failed_before_types and not result.timed_out
