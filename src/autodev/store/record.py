"""Reading a run's log: its settings, its patch, its cost and its result. Nothing here changes a run."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from autodev.core.errors import AutoDevError, ConflictError, UsageError, is_full_disk
from autodev.core.escaping import MAX_SUBJECT_LENGTH, commit_subject, one_line
from autodev.core.events import (
    CommandStarted,
    Committed,
    Event,
    Forked,
    ModelReplied,
    Origin,
    Ranked,
    Rebased,
    Resumed,
    RunFinished,
    RunStarted,
    Snapshot,
)
from autodev.core.messages import Usage
from autodev.core.results import NOT_CHECKED, AttemptRank, StopReason, exit_code
from autodev.core.settings import Settings
from autodev.core.text import join_limited
from autodev.core.titles import first_sentence, title_of
from autodev.core.usage import UsageTracker
from autodev.store.log_file import read_log
from autodev.store.store import RunDirectory, Store
from autodev.workspace.git.client import GitError
from autodev.workspace.git.merge_trees import files_with_markers
from autodev.workspace.git.objects import Change, SnapshotStore


@dataclass(frozen=True)
class StepTrees:
    """The git trees that show what one step did."""

    base: str  # what the patch was compared with at that time
    before: str
    after: str


@dataclass(frozen=True)
class RunRecord:
    """A run's events, live or stored, and what follows from them."""

    directory: RunDirectory
    events: Sequence[Event]

    @classmethod
    def load(cls, directory: RunDirectory) -> Self:
        return cls(directory, read_log(directory.log))

    @property
    def id(self) -> str:
        return self.directory.id

    @property
    def started(self) -> RunStarted:
        first = self.events[0]
        assert isinstance(first, RunStarted)
        return first

    @property
    def ending(self) -> RunFinished:
        """The run's last event, or a stand-in for it if the run is still going or was killed."""
        last = self.events[-1]
        if isinstance(last, RunFinished):
            return last
        reason = StopReason.RUNNING if self.directory.is_live() else StopReason.KILLED
        return RunFinished(reason, NOT_CHECKED, time=last.time)

    @property
    def exit_code(self) -> int:
        return exit_code(self.ending.stop_reason, self.ending.judgement.verdict)

    @property
    def repository(self) -> Path:
        """The user's repository. This raises an error if it has been moved or deleted."""
        repository = Path(self.started.repository)
        if not repository.is_dir():
            raise UsageError(f"{repository} is gone. In its new place, run: autodev diff {self.id} | git apply")
        return repository.resolve()

    @property
    def is_from_image(self) -> bool:
        """Whether the repository was copied out of a container image, and so is not the user's own."""
        return self.repository.is_relative_to(self.directory.store.images)

    @property
    def is_verification(self) -> bool:
        """Whether this is a verdict on a change that was made elsewhere, with no agent and no steps."""
        return self.started.kind in ("verify", "hook")

    @property
    def verifies_users_files(self) -> bool:
        """Whether this verified a change that the working tree held already, and not a patch or a stored run."""
        compared = self.started.compared
        is_of_a_patch = compared.endswith(" against the working tree") or compared.startswith("the patch of run ")
        return self.is_verification and not is_of_a_patch

    def refuse_if_verification(self, action: str) -> None:
        """Raise an error if this is a verification. `action` is what only a run can be, such as "resumed"."""
        if self.started.kind == "examiner":
            raise UsageError(f"{self.id} is the examiner of run {self.started.compared}, and cannot be {action}.")
        if self.is_verification:
            raise UsageError(
                f"{self.id} is a verification, which has no agent's work and cannot be {action}. "
                f"`autodev diff {self.id}` gives its patch, and `autodev verify --run {self.id}` judges that again."
            )

    @property
    def subject(self) -> str:
        """The objective's title, escaped and short enough for a commit or a pull request."""
        title = title_of(self.started.objective)
        if len(title) > MAX_SUBJECT_LENGTH:
            title = first_sentence(title)
        return commit_subject(title)

    @property
    def replies(self) -> list[ModelReplied]:
        return [event for event in self.events if isinstance(event, ModelReplied)]

    @property
    def settings(self) -> Settings:
        """The settings that hold now."""
        return next(event.settings for event in reversed(self.events) if isinstance(event, RunStarted | Resumed))

    @property
    def all_settings(self) -> list[Settings]:
        """The settings at the start, and at each resume."""
        return [event.settings for event in self.events if isinstance(event, RunStarted | Resumed)]

    @property
    def head(self) -> str | None:
        """The agents' last commit, if they made any. None outlasts a rewind or a rebase."""
        last = next((event for event in reversed(self.events) if isinstance(event, Committed | Forked | Rebased)), None)
        return last.head if isinstance(last, Committed) else None

    @property
    def ranking(self) -> tuple[AttemptRank, ...]:
        """The attempts that this run was one of, as they were ranked when they ended together."""
        return next((event.standings for event in self.events if isinstance(event, Ranked)), ())

    @property
    def steps(self) -> int:
        """The number of steps, with those of the other attempts, as for the tokens and the cost."""
        return len(self.replies) + sum(other.steps for other in self.ranking if other.run_id != self.id)

    @property
    def seconds(self) -> float:
        """How long the run worked, without the time between a stop and a resume."""
        pairs = pairwise(self.events)
        gaps = (later.time - earlier.time for earlier, later in pairs if not isinstance(later, Resumed | Forked))
        return sum(gap for gap in gaps if gap > 0)

    @property
    def last_snapshot(self) -> Snapshot:
        """The latest record of the files. A rebase counts as one."""
        for event in reversed(self.events):
            if isinstance(event, Snapshot):
                return event
            if isinstance(event, Rebased):
                return Snapshot(event.step, event.tree, time=event.time)
        return Snapshot(0, self.base)

    @property
    def step_trees(self) -> dict[int, StepTrees]:
        """The trees of each step that has a snapshot. What a rebase brought in belongs to no step."""
        steps: dict[int, StepTrees] = {}
        base = self.started.origin.tree
        latest = base
        rebased_after = None
        for event in self.events:
            if isinstance(event, Rebased):
                base = event.origin.tree
                latest = event.tree
                rebased_after = event.step
            elif isinstance(event, Snapshot) and event.step != rebased_after:
                before = steps[event.step].before if event.step in steps else latest
                steps[event.step] = StepTrees(base, before, event.tree)
                latest = event.tree
        return steps

    @property
    def rebases(self) -> list[Rebased]:
        return [event for event in self.events if isinstance(event, Rebased)]

    @property
    def events_on_base(self) -> Sequence[Event]:
        """The events from the latest rebase on, or all of them if there was none."""
        for index in reversed(range(len(self.events))):
            if isinstance(self.events[index], Rebased):
                return self.events[index:]
        return self.events

    @property
    def origin(self) -> Origin:
        """The state of the repository that the patch is for: at the latest rebase, or else at the start."""
        rebases = self.rebases
        return rebases[-1].origin if rebases else self.started.origin

    @property
    def has_unsaved_work(self) -> bool:
        """Whether a command started after the last snapshot."""
        last = next((event for event in reversed(self.events) if isinstance(event, Snapshot | CommandStarted)), None)
        return isinstance(last, CommandStarted)

    @property
    def has_changed_since_apply(self) -> bool:
        """Whether the run's patch is applied, and the run has since changed its files again."""
        journal = self.directory.journal
        if self.is_verification or not journal.exists():
            return False
        applied_at = journal.stat().st_mtime
        trees_until_then = [
            event.tree for event in self.events if isinstance(event, Snapshot | Rebased) and event.time < applied_at
        ]
        return trees_until_then[-1:] != [self.tree]

    @property
    def base(self) -> str:
        """The git tree of the user's files when the run began, or when it was last rebased."""
        return self.origin.tree

    @property
    def tree(self) -> str:
        """The git tree of the files after the last snapshot."""
        return self.last_snapshot.tree

    @property
    def tree_range(self) -> tuple[str, str] | None:
        """The trees before and after the patch, or None if the patch is empty."""
        return (self.base, self.tree) if self.base != self.tree else None

    @property
    def trees(self) -> SnapshotStore:
        return SnapshotStore(self.directory.trees, rebase_count=len(self.rebases))

    def files_with_markers(self, tree: str) -> list[str]:
        """Return the files of `tree` that still hold conflict markers from a rebase. This blocks."""
        before_merge = {path: rebase.earlier_tree for rebase in self.rebases for path in rebase.conflicts}
        if not before_merge:
            return []
        with self._explaining_lost_files():
            return files_with_markers(self.trees, self.base, tree, before_merge)

    def refuse_if_markers_remain(self) -> None:
        """Raise an error if the patch holds conflict markers, which must not reach the user's files or a branch."""
        if marked := self.files_with_markers(self.tree):
            raise ConflictError(
                f"The patch of run {self.id} still has conflict markers in {one_line(join_limited(marked))}. "
                f'Have the agent remove them first: autodev resume {self.id} "Settle the conflicts"'
            )

    def changes(self) -> list[Change]:
        with self._explaining_lost_files():
            return self.trees.changes(self.base, self.tree) if self.tree_range else []

    def changed_lines(self) -> int:
        with self._explaining_lost_files():
            return self.trees.size(self.base, self.tree) if self.tree_range else 0

    def patch(self) -> bytes:
        with self._explaining_lost_files():
            return self.trees.patch(self.base, self.tree) if self.tree_range else b""

    def patch_text(self) -> str:
        with self._explaining_lost_files():
            return self.trees.patch_text(self.base, self.tree) if self.tree_range else ""

    @contextmanager
    def _explaining_lost_files(self) -> Iterator[None]:
        try:
            yield
        except (GitError, FileNotFoundError) as error:
            if is_full_disk(error):
                raise
            raise AutoDevError(
                f"The files of run {self.id} cannot be read. If {self.started.repository} was moved, put it back. "
                f"Otherwise {self.directory.trees} is damaged or closed to you: restore it, or start a new run. "
                f"({error})"
            ) from None

    def as_json(self) -> dict[str, Any]:
        """Return what `--json` prints. docs/cli.md describes the keys."""
        spent = UsageTracker(self.events)
        return _ending_as_json(self.ending) | {
            "run_id": self.id,
            "patch": self.patch_text(),
            "files": [change.path for change in self.changes()],
            "steps": self.steps,
            "usage": asdict(spent.usage),
            "cost_usd": spent.cost_usd,
            "attempts": [asdict(rank) for rank in self.ranking],
        }


def failure_as_json(error: AutoDevError) -> dict[str, Any]:
    """Return what `--json` prints for an error that came before there was a run."""
    return _ending_as_json(RunFinished(error.reason, NOT_CHECKED, str(error)))


def _ending_as_json(ending: RunFinished) -> dict[str, Any]:
    """Return every key of the JSON result. Those that do not come from the ending are empty."""
    return {
        "run_id": None,
        "verdict": ending.judgement.verdict,
        "summary": ending.judgement.summary,
        "stop_reason": ending.stop_reason,
        "error": ending.error,
        "report": ending.report,
        "patch": "",
        "files": [],
        "steps": 0,
        "usage": asdict(Usage()),
        "cost_usd": None,
        "attempts": [],
        "evidence": asdict(ending.judgement.evidence),
    }


class SnapshotTracker:
    """Follows a log, to tell what the latest step did to the files. It must read the run's first event first."""

    trees: SnapshotStore
    repository: str

    def __init__(self, store: Store) -> None:
        self.tree_range = ("", "")  # the last two snapshots
        self._store = store

    def read(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self.trees = SnapshotStore(RunDirectory(self._store.home, event.run_id).trees)
            self.repository = event.repository
            self.tree_range = (event.origin.tree, event.origin.tree)
        elif isinstance(event, Snapshot):
            self.tree_range = (self.tree_range[1], event.tree)
        elif isinstance(event, Rebased):
            self.tree_range = (event.tree, event.tree)

    @property
    def has_changed(self) -> bool:
        return self.tree_range[0] != self.tree_range[1]

    def patch(self) -> bytes:
        return self.trees.patch(*self.tree_range)
