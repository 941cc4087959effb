"""Merging a stored run's patch into the user's files, and undoing that."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.escaping import one_line
from autodev.core.events import Forked, RunFinished, stored_exam
from autodev.core.text import join_limited
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory, Store
from autodev.workspace.apply import writer
from autodev.workspace.apply.journal import read_journal
from autodev.workspace.apply.patch import PatchConflictError, apply_patch, undo_patch
from autodev.workspace.apply.plan import unfinished_plan
from autodev.workspace.apply.transaction import Settlement
from autodev.workspace.git.client import GitError
from autodev.workspace.git.merge import Edit
from autodev.workspace.later_edits import paths_changed_since

_FILE_MODE = 0o100644


class RebaseNeededError(ConflictError):
    """A patch conflicts with what the user has changed since, and a rebase would have the agent settle that."""

    def __init__(self, problem: str, run_id: str) -> None:
        super().__init__(f"{problem} Have the agent merge it with your changes: autodev resume {run_id} --rebase")
        self.problem = problem


def apply_run(record: RunRecord) -> dict[str, Edit]:
    """Merge the run's patch into the user's files. Return what was written, by path."""
    refuse_if_from_image(record)
    record.refuse_if_markers_remain()
    with record.directory.locked():
        try:
            return apply_patch(record.repository, record.trees, record.base, record.tree, record.directory.journal)
        except PatchConflictError as error:
            if obstacle_to_rebase(record) or not changed_since_verdict(record):
                raise
            raise RebaseNeededError(error.problem, record.id) from None


def changed_since_verdict(record: RunRecord) -> list[str]:
    """Return the user's files that are neither as the run found them nor as its patch makes them.

    A file in which `apply` merged the patch with the user's edits is one of these, as no check has seen the result.
    """
    if record.is_from_image:
        return []
    repository = record.repository
    trees = record.trees
    hide = record.settings.hide
    try:
        changed = paths_changed_since(repository, trees, record.base, hide)
        applied_tree = read_journal(record.directory.journal).tree
        for patched_tree in {record.tree, applied_tree or record.tree}:
            if changed and any(change.path in changed for change in trees.changes(record.base, patched_tree)):
                changed &= paths_changed_since(repository, trees, patched_tree, hide)
    except (GitError, OSError):
        # A patch can be applied even if git has pruned the rest of its base, so this must not stop an apply.
        return []
    return sorted(changed)


def describe_later_edits(paths: Sequence[str]) -> str:
    """Say that the verdict was reached without the user's later changes to `paths`."""
    names = one_line(join_limited(paths))
    return f"Your files have changed since the verdict, which does not cover your changes to {names}."


def obstacle_to_rebase(record: RunRecord) -> str | None:
    """Say why a run cannot be rebased, and what to do instead. Return None if it can be."""
    if record.started.kind != "run" or record.settings.goal == "review":
        return f"{record.id} judges a change and makes none, so it cannot be rebased. Verify or review again instead."
    if record.is_from_image:
        return f"The repository of run {record.id} is inside an image, so there are no files of yours to rebase onto."
    if record.directory.journal.exists():
        return (
            f"Run {record.id} is already applied, so it cannot be rebased. To check your files as they are, use "
            f"`autodev verify`. To rebase it, first take it out: autodev apply --undo {record.id}"
        )
    if source := applied_fork_source(record):
        return (
            f"Your files hold the patch of {source}, from which this run was forked. "
            f"Take that out first: autodev apply --undo {source}"
        )
    return None


def applied_fork_source(record: RunRecord) -> str | None:
    """Return the id of a run that this one was forked from, if the user's files hold its patch."""
    for event in record.events:
        if isinstance(event, Forked) and RunDirectory(record.directory.home, event.source).journal.exists():
            return event.source
    return None


def with_acceptance_tests(record: RunRecord) -> RunRecord:
    """Return the run as if its patch also added the examiner's files. The stored log stays as it is.

    After a verification of the user's own files, those files are the whole patch. The user may have changed or dropped
    the verified work since, and it must not come back.
    """
    exam = stored_exam(record.events)
    if not exam or not exam.tests:
        cause = exam.problem if exam else "It was made without --acceptance."
        raise UsageError(f"Run {record.id} has no acceptance tests. {cause} Apply it without --with-acceptance.")
    if taken := [change.path for change in record.changes() if change.path in exam.files]:
        raise ConflictError(
            f"Nothing was written, as both the patch and the examiner add {join_limited(taken)}. "
            f"Apply the patch alone, and take the tests from: autodev diff {exam.run_id}"
        )
    if record.rebases and (taken := sorted(exam.files.keys() & set(record.trees.files(record.base)))):
        raise ConflictError(
            f"Nothing was written, as the examiner's tests would replace your {join_limited(taken)}. "
            f"Apply the patch alone, and take the tests from: autodev diff {exam.run_id}"
        )
    with record.directory.locked():
        blobs = {path: record.trees.store(text.encode(), _FILE_MODE) for path, text in exam.files.items()}
        snapshot = replace(record.last_snapshot, tree=record.trees.edited(record.tree, blobs))
    *earlier, last = record.events
    if record.verifies_users_files:
        earlier[0] = replace(record.started, origin=replace(record.origin, tree=record.tree))
    if isinstance(last, RunFinished):
        return RunRecord(record.directory, [*earlier, snapshot, last])
    return RunRecord(record.directory, [*earlier, last, snapshot])


def undo_run(record: RunRecord) -> dict[str, Edit]:
    """Take an applied patch out of the user's files. Return what was written, by path."""
    with record.directory.locked():
        return undo_patch(record.repository, record.directory.journal)


def settle_interrupted(record: RunRecord) -> Settlement | None:
    """Finish or roll back an interrupted apply or undo in the run's repository, whichever run it was for.

    `apply_run` and `undo_run` do this too. Call it before them to learn what happened.
    """
    if record.is_from_image:
        return None
    with writer.locked(record.repository):
        return writer.settle_interrupted(record.repository)


def interrupted_run(store: Store, repository: Path) -> RunDirectory | None:
    """Return the run of `store` whose apply or undo was interrupted in `repository`, if there is one."""
    plan = unfinished_plan(repository)
    if not plan:
        return None
    run = RunDirectory(store.home, plan.journal_file.parent.name)
    return run if run.log.exists() else None


def settle_without_run(store: Store, repository: Path) -> Settlement | None:
    """Finish or roll back an interrupted apply or undo whose run is deleted, or is in another store."""
    if not unfinished_plan(repository) or interrupted_run(store, repository):
        return None
    with writer.locked(repository):
        return writer.settle_interrupted(repository)


def refuse_if_from_image(record: RunRecord) -> None:
    """Refuse a run whose repository was copied out of an image, as it has no files of the user's to change."""
    if record.is_from_image:
        raise ConflictError(
            "The run's repository is inside an image, so nothing was applied. "
            f"In a checkout of your own, run: autodev diff {record.id} | git apply"
        )
