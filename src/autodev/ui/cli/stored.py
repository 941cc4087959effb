"""What the commands that work on one stored run do: `autodev apply`, `show` and `rewind`."""

import json
from collections.abc import Iterable
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.escaping import one_line
from autodev.core.text import join_limited, pluralize
from autodev.store.apply import (
    applied_fork_source,
    apply_run,
    changed_since_verdict,
    describe_later_edits,
    interrupted_run,
    refuse_if_from_image,
    settle_interrupted,
    settle_without_run,
    undo_run,
    with_acceptance_tests,
)
from autodev.store.branch import apply_run_to_branch
from autodev.store.record import RunRecord
from autodev.store.scratch import recover_if_killed
from autodev.store.store import RunDirectory, Store
from autodev.ui.render.events import run_lines
from autodev.ui.render.terminal import emit, print_line, print_lines
from autodev.workspace.apply.hidden_edits import hidden_edits
from autodev.workspace.apply.journal import read_journal
from autodev.workspace.apply.transaction import Settlement
from autodev.workspace.git.identity import AUTODEV_IDENTITY, user_identities
from autodev.workspace.git.repository import committed_blob, find_project, uncommitted_paths


def find_run(
    store: Store, name: str | None, directory: Path, prefer_applied: bool = False, verifications: bool = False
) -> RunDirectory:
    """Return the named run, or else the latest one of the repository that holds `directory`. See `Store.latest`."""
    if name:
        return store.find(name)
    repository = find_project(directory)
    # After an interruption, `--undo` must not pass over that run and take out an earlier one.
    if prefer_applied and (run := interrupted_run(store, repository)):
        return run
    return store.latest(repository, applied=prefer_applied, verifications=verifications)


def open_record(
    name: str | None, directory: Path, prefer_applied: bool = False, verifications: bool = False
) -> RunRecord:
    """Find a run in the user's store, save its last work if it was killed, and read its log."""
    run = find_run(Store.from_environment(), name, directory, prefer_applied, verifications)
    recover_if_killed(run)
    return RunRecord.load(run)


def settle_if_run_is_gone(name: str | None, directory: Path, is_undo: bool) -> bool:
    """Settle an interrupted apply or undo whose run is not in the store. Return True if the command is then done."""
    try:
        repository = find_project(directory)
    except UsageError:  # a named run can be applied from outside any repository
        return False
    store = Store.from_environment()
    settled = settle_without_run(store, repository)
    if not settled:
        return False
    _print_settlement(settled)
    run = settled.plan.journal_file.parent.name
    if name and name != run:
        return False
    # With no name, `apply` goes on to the latest run, but `--undo` must not take out an earlier one.
    if not name and not is_undo and any(store.runs(repository)):
        return False
    holds_patch = settled.is_committed != settled.plan.is_undo
    if holds_patch == is_undo:
        raise UsageError(
            f"Your files hold {'all' if holds_patch else 'none'} of the patch, and run {run} is not in {store.home}, "
            f"so it cannot be {'undone' if is_undo else 'applied'}. If it is stored elsewhere, set AUTODEV_HOME."
        )
    return True


def refuse_other_repository(record: RunRecord, directory: Path) -> None:
    """Refuse to apply a run from inside another repository, where the user would expect the patch to land."""
    try:
        current = find_project(directory)
    except UsageError:  # `directory` is in no repository
        return
    if current != record.repository:
        raise UsageError(
            f"Run {record.id} belongs to {record.repository}, so apply it there. "
            f"For {current}, run: autodev diff {record.id} | git apply"
        )


def apply_unreviewed(record: RunRecord, err: bool) -> None:
    """Apply a patch that nobody has read, for `run --apply`. It must not delete or revert uncommitted work."""
    _settle_interrupted(record, err)
    advice = "Read it with `autodev diff`, and take it with `autodev apply` if that is right."
    if hidden := hidden_edits(record.repository, {change.path for change in record.changes()}):
        raise ConflictError(
            f"Not applied, as the patch changes {_names(sorted(hidden))}, where you have edits that git is told "
            f"to overlook (skip-worktree or assume-unchanged). {advice}"
        )
    uncommitted = uncommitted_paths(record.repository)
    discarded = []
    for change in record.changes():
        if change.path not in uncommitted:
            continue
        if not change.new or change.new.id == committed_blob(record.repository, change.path):
            discarded.append(change.path)
    if discarded:
        raise ConflictError(
            f"Not applied, as the patch discards your uncommitted work in {_names(discarded)}. {advice}"
        )
    apply(record, err)


def apply(record: RunRecord, err: bool = False) -> None:
    """Merge a run's patch into the user's files, and say what changed. With `err`, say it on standard error."""
    repository = record.repository
    _settle_interrupted(record, err)
    source = applied_fork_source(record)
    if source and not record.directory.journal.exists():
        raise ConflictError(
            f"Nothing was written: your files were given the patch of {source}, with the steps that this fork left "
            f"behind. Take that out first: autodev apply --undo {source}"
        )
    refuse_if_from_image(record)
    hidden = hidden_edits(repository, {change.path for change in record.changes()})
    uncommitted = uncommitted_paths(repository) | hidden
    earlier_edits = read_journal(record.directory.journal).edits
    later_edits = changed_since_verdict(record)
    edits = apply_run(record)
    if not edits:
        reason = "your files already hold this patch" if record.tree_range else "the patch is empty"
        print_line(f"Nothing changed: {reason}.", err=err)
        return

    with_user_work = []
    for path, edit in edits.items():
        # What an earlier apply of this run wrote is uncommitted too, but it is not the user's work.
        is_as_applied = path in earlier_edits and earlier_edits[path].new == edit.old
        path_and_folders = [path, *map(str, Path(path).parents)]
        if uncommitted.intersection(path_and_folders) and not is_as_applied:
            with_user_work.append(path)
    print_line(f"Applied to {pluralize(len(edits), 'file')} in {repository}: {_names(edits)}.", "green", err)
    if with_user_work:
        warning = f"This changed files that held uncommitted work of yours: {_names(with_user_work)}."
        print_line(warning, "yellow", err)
    if later_edits:
        print_line(f"{describe_later_edits(later_edits)} `autodev verify` checks them with the patch.", "yellow", err)
    _warn_unless_exit_0(record, err)
    print_line(f"To take it back: autodev apply --undo {record.id}", err=err)


def add_acceptance_tests(record: RunRecord) -> RunRecord:
    """Return the run with the examiner's tests in its patch, and warn of any that is not known to pass."""
    extended = with_acceptance_tests(record)
    acceptance = record.ending.judgement.evidence.acceptance
    if acceptance and (doubtful := [*acceptance.sources, *acceptance.discarded]):
        print_line(f"Of the examiner's tests, these failed or were discarded: {_names(doubtful)}.", "yellow")
    return extended


def apply_to_branch(record: RunRecord, name: str) -> None:
    commit_count = apply_run_to_branch(record, name)
    if not commit_count:
        print_line("Nothing changed: the run has no commit and its patch is empty.")
        return
    commits = pluralize(commit_count, "commit")
    print_line(f"The branch {name} has the run's work, in {commits}. Your files are as they were.", "green")
    if "author" not in user_identities(record.repository):
        print_line(f"The author is {AUTODEV_IDENTITY}, as git has no user.name and user.email of yours.", "yellow")
    _warn_unless_exit_0(record)


def undo(record: RunRecord) -> None:
    """Take an applied patch out of the user's files."""
    settled = _settle_interrupted(record)
    if settled and settled.plan.journal_file == record.directory.journal and not record.directory.journal.exists():
        print_line("Your files do not hold this patch, so there is nothing more to undo.")
    elif edits := undo_run(record):
        print_line(f"Took the patch out of {pluralize(len(edits), 'file')}: {_names(edits)}.")
    else:
        print_line("Nothing changed: your files no longer hold this patch.")


def fork(source: RunRecord, step: int, as_json: bool) -> None:
    """Make a new run from an earlier step, and print its id."""
    from autodev.runs.rewind import rewind  # it loads the tools and the models, which `diff` and `show` do not need

    source.refuse_if_verification("rewound")
    record = rewind(source, step)
    files = pluralize(len(record.changes()), "changed file")
    print_line(f"Forked {source.id} at step {step}, with {files}.", err=True)
    print_line(f"Go on: autodev resume {record.id} [MESSAGE]", err=True)
    emit(json.dumps(record.as_json()) if as_json else record.id)


def show(record: RunRecord) -> None:
    """Print every step of a run in full, then the output of the checks that fail, then the result."""
    print_lines(run_lines(record))


def _settle_interrupted(record: RunRecord, err: bool = False) -> Settlement | None:
    """Finish or roll back an interrupted apply or undo, and say which."""
    settled = settle_interrupted(record)
    if settled:
        _print_settlement(settled, err)
    return settled


def _print_settlement(settled: Settlement, err: bool = False) -> None:
    done = "Finished" if settled.is_committed else "Rolled back"
    action = "undo" if settled.plan.is_undo else "apply"
    print_line(f"{done} an interrupted {action} of run {settled.plan.journal_file.parent.name}.", "yellow", err)


def _names(paths: Iterable[str]) -> str:
    return one_line(join_limited(paths))


def _warn_unless_exit_0(record: RunRecord, err: bool = False) -> None:
    if record.exit_code != 0:
        judgement = record.ending.judgement
        print_line(f"The run's verdict was {judgement.verdict}. {one_line(judgement.summary)}", "yellow", err)
