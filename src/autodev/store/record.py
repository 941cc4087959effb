"""What a run amounts to, read from its log.

What each step did to the files, for whoever follows a log.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from textwrap import shorten
from typing import Any

from autodev.core.errors import AutoDevError, ConflictError, UsageError
from autodev.core.events import (
    Committed,
    Event,
    Forked,
    ModelReplied,
    Ranked,
    Resumed,
    RunFinished,
    RunStarted,
    Snapshot,
)
from autodev.core.messages import Usage
from autodev.core.results import NOT_CHECKED, AttemptRank, StopReason, exit_code
from autodev.core.settings import Settings
from autodev.core.usage import UsageTracker
from autodev.store.store import RunDirectory, Store
from autodev.workspace.apply.patch import apply_patch, undo_patch
from autodev.workspace.git.export import commit_remaining, rewrite_for_export, update_branch
from autodev.workspace.git.merge import Edit
from autodev.workspace.git.objects import Change, SnapshotStore


@dataclass(frozen=True)
class RunRecord:
    stored: RunDirectory
    events: Sequence[Event]

    @property
    def started(self) -> RunStarted:
        first = self.events[0]
        assert isinstance(first, RunStarted)
        return first

    @property
    def ending(self) -> RunFinished:
        if isinstance(last := self.events[-1], RunFinished):
            return last
        return RunFinished(
            StopReason.RUNNING if self.stored.is_live() else StopReason.KILLED, NOT_CHECKED, time=last.time
        )

    @property
    def exit_code(self) -> int:
        return exit_code(self.ending.stop_reason, self.ending.judgement.verdict)

    @property
    def replies(self) -> list[ModelReplied]:
        return [event for event in self.events if isinstance(event, ModelReplied)]

    @property
    def settings(self) -> Settings:
        return next(event.settings for event in reversed(self.events) if isinstance(event, RunStarted | Resumed))

    @property
    def all_settings(self) -> list[Settings]:
        """At the start, and at each resume."""
        return [event.settings for event in self.events if isinstance(event, RunStarted | Resumed)]

    @property
    def head(self) -> str | None:
        """The agents' last commit, if they made any. A fork inherits none."""
        last = next((event for event in reversed(self.events) if isinstance(event, Committed | Forked)), None)
        return last.head if isinstance(last, Committed) else None

    @property
    def ranking(self) -> tuple[AttemptRank, ...]:
        """Of the attempts that this run was one of, as they stood when they ended together."""
        return next((event.standings for event in self.events if isinstance(event, Ranked)), ())

    @property
    def steps(self) -> int:
        """With those of the other attempts, like the tokens and the cost."""
        return len(self.replies) + sum(other.steps for other in self.ranking if other.run_id != self.stored.id)

    @property
    def seconds(self) -> float:
        """Without the time that it lay stopped."""
        gaps = (b.time - a.time for a, b in pairwise(self.events) if not isinstance(b, Resumed | Forked))
        return sum(gap for gap in gaps if gap > 0)

    @property
    def snapshot(self) -> Snapshot:
        return next((event for event in reversed(self.events) if isinstance(event, Snapshot)), Snapshot(0, self.base))

    @property
    def base(self) -> str:
        return self.started.origin.tree

    @property
    def tree(self) -> str:
        return self.snapshot.tree

    @property
    def span(self) -> tuple[str, str] | None:
        """The first and the last snapshot, if they differ."""
        return (self.base, self.tree) if self.base != self.tree else None

    def changes(self) -> list[Change]:
        return SnapshotStore(self.stored.trees).changes(*span) if (span := self.span) else []

    def changed_lines(self) -> int:
        return SnapshotStore(self.stored.trees).size(*span) if (span := self.span) else 0

    def patch(self) -> bytes:
        return SnapshotStore(self.stored.trees).patch(*span) if (span := self.span) else b""

    def patch_text(self) -> str:
        return SnapshotStore(self.stored.trees).patch_text(*span) if (span := self.span) else ""

    def apply(self) -> dict[str, Edit]:
        self._require_own_files()
        with self.stored.locked():
            return apply_patch(
                self.repository, SnapshotStore(self.stored.trees), self.base, self.tree, self.stored.journal
            )

    def apply_to_branch(self, name: str) -> int:
        """Returns how many commits there are."""
        trees, origin, repository = SnapshotStore(self.stored.trees), self.started.origin, self.repository
        with self.stored.locked():
            if (head := self.commit_all()) == origin.head:
                return 0
            update_branch(repository, trees, head, name)
            return len(trees.commits([head], without=filter(None, [origin.head])))

    def commit_all(self) -> str:
        """The agents' commits, then one of whatever they left uncommitted. The caller holds the run's lock."""
        self._require_own_files()
        head, message = self.head or self.started.origin.head, f"{self.subject}\n"
        return self.exported(
            commit_remaining(SnapshotStore(self.stored.trees), head, self.tree, message, self.snapshot.time)
        )

    @property
    def subject(self) -> str:
        return shorten(self.started.objective.partition("\n")[0], 72, placeholder="...")

    @property
    def is_from_image(self) -> bool:
        return self.repository.is_relative_to(Store().images)

    def _require_own_files(self) -> None:
        if self.is_from_image:
            raise ConflictError(
                "The run's repository is inside an image, so nothing was applied. "
                f"In a checkout of your own, run: autodev diff {self.stored.id} | git apply"
            )

    def exported(self, head: str) -> str:
        snapshots = (event.tree for event in self.events if isinstance(event, Snapshot))
        return rewrite_for_export(
            self.repository, SnapshotStore(self.stored.trees), self.started.origin, head, snapshots
        )

    def undo(self) -> dict[str, Edit]:
        with self.stored.locked():
            return undo_patch(self.repository, self.stored.journal)

    def as_json(self) -> dict[str, Any]:
        spending = UsageTracker(self.events)
        return _result(self.ending) | {
            "run_id": self.stored.id,
            "patch": self.patch_text(),
            "files": [change.path for change in self.changes()],
            "steps": self.steps,
            "usage": asdict(spending.usage),
            "cost_usd": spending.cost_usd,
            "attempts": [asdict(standing) for standing in self.ranking],
        }

    @property
    def repository(self) -> Path:
        if not (repository := Path(self.started.repository)).is_dir():
            raise UsageError(f"{repository} is gone. In its new place, run: autodev diff {self.stored.id} | git apply")
        return repository.resolve()


def failure_as_json(error: AutoDevError) -> dict[str, Any]:
    """For an error that came before there was a run."""
    return _result(RunFinished(error.reason, NOT_CHECKED, str(error)))


def _result(ending: RunFinished) -> dict[str, Any]:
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
    trees: SnapshotStore
    repository: str

    def __init__(self) -> None:
        self.span = ("", "")  # the last two snapshots

    def read(self, event: Event) -> None:
        if isinstance(event, RunStarted):
            self.trees, self.repository = (
                SnapshotStore(RunDirectory(Store().home, event.run_id).trees),
                event.repository,
            )
            self.span = (event.origin.tree, event.origin.tree)
        elif isinstance(event, Snapshot):
            self.span = (self.span[1], event.tree)

    @property
    def has_changed(self) -> bool:
        return self.span[0] != self.span[1]

    def patch(self) -> bytes:
        return self.trees.patch(*self.span)
