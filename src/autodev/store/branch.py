"""Turning a stored run's work into commits, for a branch of the user's repository or for a push."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from autodev.core.errors import AutoDevError, ConflictError, is_full_disk
from autodev.core.events import Rebased, Snapshot
from autodev.core.text import join_limited
from autodev.store.apply import refuse_if_from_image
from autodev.store.commit_message import commit_message
from autodev.store.record import RunRecord
from autodev.workspace.apply.journal import read_journal
from autodev.workspace.git.branches import custom_pre_push_hook, update_branch
from autodev.workspace.git.client import GitError
from autodev.workspace.git.conversion import TAKE_CHANGES_OUT, Converter
from autodev.workspace.git.export import CommitRewriter, Export, commit_remaining, commit_tree, copy_commit
from autodev.workspace.git.filters import read_filters
from autodev.workspace.git.identity import user_identities
from autodev.workspace.git.objects import Blob, Change
from autodev.workspace.git.plain_folders import is_plain_folder
from autodev.workspace.git.uncommitted import UncommittedWork


def apply_run_to_branch(record: RunRecord, branch: str) -> int:
    """Put the run's work on a branch of the user's repository. Return how many commits that took."""
    start = record.origin.head
    with record.directory.locked():
        head = _rewrite(record, _commit_remaining_work(record)).head
        if head == start:
            return 0
        update_branch(record.repository, record.trees, head, branch)
        return len(record.trees.commits([head], without=[start] if start else []))


def commit_all(record: RunRecord) -> Export:
    """Export all the run's work for a push, whether the agents committed it or not. The caller holds the run's lock."""
    return export_commits(record, _commit_remaining_work(record))


def export_commits(record: RunRecord, head: str) -> Export:
    """Export the commits up to `head` for a push. Refuse if the user's pre-push hook could run the agent's code."""
    with _explaining_git_errors(record):
        hook = custom_pre_push_hook(record.repository)
        if hook and (applied := _applied_files(record)):
            raise ConflictError(
                f"A push runs your hook {hook}, which could run what the agent wrote, because your files may hold "
                f"the run's changes to {join_limited(applied)}. {TAKE_CHANGES_OUT}"
            )
    return _rewrite(record, head)


def _commit_remaining_work(record: RunRecord) -> str:
    """Return the agents' last commit, or one on top of it with whatever they left uncommitted."""
    refuse_if_from_image(record)
    record.refuse_if_markers_remain()
    if record.repository.is_dir() and is_plain_folder(record.repository):
        raise ConflictError(f"{record.repository} is not a git repository, so it has no branches. Use `autodev apply`.")
    head = record.head or record.origin.head
    with _explaining_git_errors(record):
        message = _message(record, record.subject)
        return commit_remaining(record.trees, head, record.tree, message, record.last_snapshot.time)


def commit_follow_up(record: RunRecord, tip: str, tree: str) -> str:
    """Return a commit of `tree`, which is exported already, on top of the commit `tip` that was pushed earlier.

    After a rebase it is a merge with the new base. Otherwise the user's later commits would show as the run's work.
    """
    trees = record.trees
    if trees.tree_of(tip) == tree:
        return tip
    parents = [tip]
    if trees.commits([record.origin.head], without=[tip]):
        parents.append(record.origin.head)
    commit = commit_tree(trees, tree, parents, _message(record, "Follow up"), record.last_snapshot.time)
    return copy_commit(trees, commit, tree, parents, user_identities(record.repository))


def _message(record: RunRecord, subject: str) -> str:
    return commit_message(record, subject, lacks_uncommitted_work=not started_from_commit(record))


def _rewrite(record: RunRecord, head: str) -> Export:
    """Rewrite the commits up to `head` as `git add` would store them, without the user's uncommitted work."""
    snapshots = (event.tree for event in record.events_on_base if isinstance(event, Snapshot | Rebased))
    with _explaining_git_errors(record):
        origin = record.origin
        applied = _applied_files_for_filters(record)
        return CommitRewriter(record.repository, record.trees, origin, snapshots, applied).rewrite(head)


def started_from_commit(record: RunRecord) -> bool:
    """Whether the run's first files were exactly those of the user's commit. If git cannot tell, they were not."""
    try:
        converter = Converter(record.repository, record.trees, _applied_files_for_filters(record))
        return UncommittedWork(record.repository, record.trees, record.origin, converter).is_whole_commit()
    except (ConflictError, GitError):
        return False


def _applied_files_for_filters(record: RunRecord) -> list[str]:
    """Return the applied files that a filter could run. Without a filter, no file needs to be read."""
    return _applied_files(record) if read_filters(record.repository) else []


def _applied_files(record: RunRecord) -> list[str]:
    """Return the user's files that may hold the run's changes, however they got there.

    A change that came through `git apply` and was then edited cannot be told from the user's work, so every file
    counts that the patch writes and that differs from the run's base.
    """
    applied = set(read_journal(record.directory.journal).edits)
    present = [change for change in record.changes() if change.new and os.path.lexists(record.repository / change.path)]
    contents = record.trees.read({change.old for change in present if change.old})
    for change in present:
        if _differs_from_base(record.repository / change.path, change, contents):
            applied.add(change.path)
    return sorted(applied)


def _differs_from_base(file: Path, change: Change, contents: dict[Blob, bytes]) -> bool:
    """Whether a file or link of the user's is other than the old version of `change`, which is in `contents`."""
    old = change.old
    try:
        mode = file.lstat().st_mode
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return False
        if not old or stat.S_IFMT(mode) != stat.S_IFMT(old.mode):
            return True
        if stat.S_ISLNK(mode):
            return os.readlink(os.fsencode(file)) != contents[old]
        changes_mode = change.new is not None and change.new.mode != old.mode
        if changes_mode and mode & stat.S_IXUSR != old.mode & stat.S_IXUSR:
            return True
        return file.read_bytes() != contents[old]
    except OSError:
        return True  # what cannot be read may still be run


@contextmanager
def _explaining_git_errors(record: RunRecord) -> Iterator[None]:
    try:
        yield
    except GitError as error:
        if is_full_disk(error):
            raise
        start = record.origin.head
        if start and record.trees.missing([start]):
            cause = f"{record.repository} no longer has the commit that the run started from"
        else:
            cause = f"git cannot make the run's commits ({error.stderr})"
        raise AutoDevError(f"{cause}. Take the patch with plain `autodev apply`.") from None
