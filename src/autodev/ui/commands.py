"""`autodev apply`, `diff`, `show` and `rewind`, which work on one stored run."""

import json
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.events import Forked
from autodev.core.text import counted, listed
from autodev.runs.log_file import read_log
from autodev.runs.record import Record
from autodev.runs.rewind import rewind
from autodev.runs.scratch import tidy
from autodev.runs.store import Store, StoredRun
from autodev.ui.evidence import markdown
from autodev.ui.terminal import Line, emit, print_lines
from autodev.ui.wording import event_lines, result_lines
from autodev.workspace.journal import read_journal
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
    if (source := _applied_source(record)) and not record.stored.journal.exists():
        raise ConflictError(
            f"Nothing was written: your files were given the patch of {source}, with the steps that this fork left "
            f"behind. Take that out first: autodev apply --undo {source}"
        )
    dirty = uncommitted_paths(repository)
    earlier = read_journal(record.stored.journal)[1]
    edits = record.apply()
    if not edits:
        why = "your files already hold this patch" if record.span else "the patch is empty"
        print_lines([Line(f"Nothing changed: {why}.")], err)
        return
    lines = [Line(f"Applied to {counted(len(edits), 'file')} in {repository}: {listed(edits)}.", "green")]
    ours = {path for path, edit in edits.items() if path in earlier and earlier[path].new == edit.old}
    if yours := [path for path in edits if path not in ours and dirty.intersection(map(str, Path(path, "_").parents))]:
        lines.append(Line(f"This changed files that held uncommitted work of yours: {listed(yours)}.", "yellow"))
    print_lines([*lines, *_doubts(record), Line(f"To take it back: autodev apply --undo {record.stored.id}")], err)


def apply_to_branch(record: Record, name: str) -> None:
    if commits := record.apply_to_branch(name):
        done = f"The branch {name} has the run's work, in {counted(commits, 'commit')}. Your files are as they were."
        print_lines([Line(done, "green"), *_doubts(record)])
    else:
        print_lines([Line("Nothing changed: the run has no commit and its patch is empty.")])


def _doubts(record: Record) -> list[Line]:
    judgement = record.ending.judgement
    return [Line(f"The run's verdict was {judgement.verdict}. {judgement.summary}", "yellow")] * bool(record.exit_code)


def _applied_source(record: Record) -> str | None:
    """The run that this one was forked from, if the user's files hold its patch."""
    sources = (StoredRun(record.stored.home, e.source) for e in record.events if isinstance(e, Forked))
    return next((source.id for source in sources if source.journal.exists()), None)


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


def show(record: Record, as_json: bool, as_markdown: bool) -> None:
    if as_json or as_markdown:
        emit(json.dumps(record.as_json()) if as_json else markdown(record))
        return
    is_team = any(len(settings.agents) > 1 for settings in record.all_settings)
    for event in record.events:
        print_lines(event_lines(event, whole=True, names=is_team))
    if record.ending.error:
        print_lines([Line(f"Error: {record.ending.error}", "red")])
    for check in record.ending.judgement.evidence.checks:
        if not check.after.passed:
            print_lines([Line(f"\n{check.command}, with the patch:", "bold"), Line(check.after.output.rstrip())])
    print_lines([Line(""), *result_lines(record)])
