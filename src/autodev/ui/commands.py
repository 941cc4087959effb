"""`autodev apply`, `diff`, `show` and `rewind`, which work on one stored run."""

import json
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.text import counted, listed
from autodev.runs.log_file import read_log
from autodev.runs.record import Record
from autodev.runs.rewind import rewind
from autodev.runs.scratch import tidy
from autodev.runs.store import Store, StoredRun
from autodev.ui.terminal import Line, emit, print_lines
from autodev.ui.wording import event_lines, result_lines
from autodev.workspace.repository import committed_blob, find_repository, uncommitted_paths


def find_run(run: str | None, directory: Path, applied: bool = False) -> StoredRun:
    return Store().find(run) if run else Store().latest(find_repository(directory), applied)


def open_record(run: str | None, directory: Path, applied: bool = False) -> Record:
    tidy(stored := find_run(run, directory, applied))
    return Record(stored, read_log(stored.log))


def require_own_repository(record: Record, directory: Path) -> None:
    """From within another checkout, the user would expect the patch to land there."""
    try:
        here = find_repository(directory)
    except UsageError:
        return
    if here != record.repository:
        raise UsageError(
            f"Run {record.stored.id} belongs to {record.repository}, so apply it there. "
            f"For {here}, run: autodev diff {record.stored.id} | git apply"
        )


def apply_unread(record: Record, err: bool) -> None:
    """For `run --apply`, where nobody has looked at the patch."""
    dirty = uncommitted_paths(record.repository)
    discarded = [
        change.path
        for change in record.changes()
        if change.path in dirty and (not change.new or change.new.id == committed_blob(record.repository, change.path))
    ]
    if discarded:
        raise ConflictError(
            f"Not applied, as the patch discards your uncommitted work in {listed(discarded)}. "
            "Read it with `autodev diff`, and take it with `autodev apply` if that is right."
        )
    apply(record, err)


def apply(record: Record, err: bool = False) -> None:
    repository = record.repository
    dirty = uncommitted_paths(repository)
    edits = record.apply()
    if not edits:
        why = "your files already hold this patch" if record.span else "the patch is empty"
        print_lines([Line(f"Nothing changed: {why}.")], err)
        return
    lines = [Line(f"Applied to {counted(len(edits), 'file')} in {repository}: {listed(edits)}.", "green")]
    if yours := [path for path in edits if dirty.intersection(map(str, Path(path, "_").parents))]:
        lines.append(Line(f"This changed files that held uncommitted work of yours: {listed(yours)}.", "yellow"))
    if record.exit_code:
        judgement = record.ending.judgement
        lines.append(Line(f"The run's verdict was {judgement.verdict}. {judgement.summary}", "yellow"))
    print_lines([*lines, Line(f"To take it back: autodev apply --undo {record.stored.id}")], err)


def undo(record: Record) -> None:
    edits = record.undo()
    done = f"Took the patch out of {counted(len(edits), 'file')}: {listed(edits)}."
    print_lines([Line(done if edits else "Nothing changed: your files no longer hold this patch.")])


def fork(source: Record, step: int, as_json: bool) -> None:
    record = rewind(source, step)
    files = counted(len(record.changes()), "changed file")
    note = (
        f"Forked {source.stored.id} at step {step}, with {files}.\nGo on: autodev resume {record.stored.id} [MESSAGE]"
    )
    print_lines([Line(note)], err=True)
    emit(json.dumps(record.as_json()) if as_json else record.stored.id)


def show(record: Record, as_json: bool) -> None:
    if as_json:
        emit(json.dumps(record.as_json()))
        return
    for event in record.events:
        print_lines(event_lines(event, whole=True))
    if record.ending.error:
        print_lines([Line(f"Error: {record.ending.error}", "red")])
    for check in record.ending.judgement.evidence.checks:
        if not check.after.passed:
            print_lines([Line(f"\n{check.command}, with the patch:", "bold"), Line(check.after.output.rstrip())])
    print_lines([Line(""), *result_lines(record)])
