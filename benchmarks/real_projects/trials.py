"""Choosing a project's trials, by the rule that the package's docstring gives."""

from collections import Counter
from dataclasses import dataclass, field

from benchmarks.real_projects.history import CheckoutHistory, HistoryCommit
from benchmarks.real_projects.projects import CorpusProject
from benchmarks.real_projects.truth import StagesResult, run_stages

_WANTED = {"commit": 2, "tests-only": 2, "undone": 1, "dependent": 1}
_MIN_TRIALS = 5
_MAX_RULED_OUT = 6
_MAX_FILES = 50


@dataclass(frozen=True)
class HistoryTrial:
    """A change to judge, as the trees before and after it."""

    kind: str
    commit: HistoryCommit
    before: str
    after: str
    is_replayed: bool  # on the newest commit, and not at its own place in the history
    failed_stage: str | None  # of the owner's commands, after the change
    seconds_by_hand: float  # of the owner's commands, on the tree that has the whole commit

    @property
    def id(self) -> str:
        return f"{self.kind}-{self.commit.id[:8]}"


@dataclass
class TrialPlan:
    """A project's trials, and a sentence for each candidate that was passed over."""

    trials: list[HistoryTrial] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)


class _RuledOutError(Exception):
    """The truth of a candidate is not what its kind of trial needs."""


class TrialChooser:
    """Goes through one project's candidates until each kind has its trials."""

    def __init__(self, project: CorpusProject, history: CheckoutHistory) -> None:
        self._project = project
        self._history = history
        self._plan = TrialPlan()
        self._wanted = Counter(_WANTED)
        self._ruled_out = Counter[str]()

    def choose(self) -> TrialPlan:
        if not self._project.is_partial:
            newest = run_stages(self._project, self._history, self._history.newest, ())
            if newest.failed_before_types:
                return TrialPlan(dropped=[f"The project: its stage `{newest.failed_stage}` fails with no change."])
        candidates = self._history.candidates()
        self._search(candidates)
        for kind in ("undone", "commit"):
            missing = _MIN_TRIALS - len(self._plan.trials)
            if missing > 0:
                self._wanted = Counter({kind: missing})
                self._ruled_out.clear()
                self._search(candidates)
        if len(self._plan.trials) < _MIN_TRIALS:
            self._plan.dropped.append(f"The history gives only {len(self._plan.trials)} trials.")
        self._plan.dropped = list(dict.fromkeys(self._plan.dropped))
        return self._plan

    def _search(self, candidates: list[HistoryCommit]) -> None:
        conflicting = []
        for commit in candidates:
            if not self._open_kinds(commit):
                continue
            if commit.changes_dependencies:
                self._drop(commit, "It changes a manifest of dependencies.")
            elif len(commit.source + commit.tests + commit.documents) > _MAX_FILES:
                self._drop(commit, f"It changes over {_MAX_FILES} files.")
            elif self._history.revert(self._history.newest, commit, commit.source + commit.tests) is None:
                conflicting.append(commit)
            else:
                self._add_trials(commit, self._history.newest)
        for commit in conflicting:
            if self._open_kinds(commit):
                self._add_trials(commit, self._history.tree(commit.id))
            else:
                self._drop(commit, "It does not revert on the newest commit.")

    def _open_kinds(self, commit: HistoryCommit) -> list[str]:
        """Return the kinds of trial that are still wanted, and that this commit could give."""
        kinds = [kind for kind in +self._wanted if self._ruled_out[kind] < _MAX_RULED_OUT]
        taken = {trial.kind for trial in self._plan.trials if trial.commit == commit}
        if "tests-only" in kinds or "commit" in kinds:
            taken.add("undone")
        if not self._history.source_tested_elsewhere(commit):
            taken.add("dependent")
        return [kind for kind in kinds if kind not in taken]

    def _add_trials(self, commit: HistoryCommit, whole: str) -> None:
        for kind in self._open_kinds(commit):
            try:
                self._plan.trials.append(self._make_trial(kind, commit, whole))
                self._wanted[kind] -= 1
            except _RuledOutError as reason:
                self._ruled_out[kind] += 1
                self._drop(commit, f"As `{kind}`: {reason}")

    def _make_trial(self, kind: str, commit: HistoryCommit, whole: str) -> HistoryTrial:
        """Make a trial from `whole`, a tree that has all of the commit, and check its truth."""
        with_commit = self._run_stages(whole, commit)
        if with_commit.failed_before_types:
            raise _RuledOutError(f"The stage `{with_commit.failed_stage}` fails with the whole commit.")

        before = whole
        after = whole
        if kind in ("commit", "tests-only"):
            before = self._revert(whole, commit, commit.source + commit.tests)
        if kind == "dependent":
            after = self._revert(whole, commit, tuple(self._history.source_tested_elsewhere(commit)))
        elif kind != "commit":
            after = self._revert(whole, commit, commit.source)
        if kind in ("commit", "tests-only"):
            before = self._history.revert(before, commit, commit.documents) or before
        if kind == "tests-only":
            after = self._history.revert(after, commit, commit.documents) or after
        if before == after:
            raise _RuledOutError("It changes nothing on the newest commit.")

        failed_stage = self._new_failure(commit, before, after)
        if kind == "commit" and failed_stage:
            raise _RuledOutError(f"The stage `{failed_stage}` has new errors with the whole commit.")
        if kind != "commit" and not failed_stage:
            raise _RuledOutError("Nothing more fails without the source part.")
        is_replayed = whole == self._history.newest
        return HistoryTrial(kind, commit, before, after, is_replayed, failed_stage, with_commit.seconds)

    def _new_failure(self, commit: HistoryCommit, before: str, after: str) -> str | None:
        """Return the stage that the change from one tree to the other makes fail, if there is one."""
        new = self._run_stages(after, commit)
        if new.failed_stage is None:
            return None
        old = self._run_stages(before, commit)
        if old.failed_before_types:
            raise _RuledOutError(f"The stage `{old.failed_stage}` already fails on the base.")
        if new.has_only_type_errors_of(old):
            return None
        return new.failed_stage

    def _run_stages(self, tree: str, commit: HistoryCommit) -> StagesResult:
        result = run_stages(self._project, self._history, tree, commit.tests)
        if result.timed_out:
            raise _RuledOutError(f"The stage `{result.failed_stage}` reached its time limit.")
        return result

    def _revert(self, tree: str, commit: HistoryCommit, paths: tuple[str, ...]) -> str:
        reverted = self._history.revert(tree, commit, paths)
        if reverted is None:
            raise _RuledOutError("Its parts do not revert separately.")
        return reverted

    def _drop(self, commit: HistoryCommit, reason: str) -> None:
        self._plan.dropped.append(f"{commit.id[:8]}: {reason}")
