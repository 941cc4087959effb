"""`autodev apply`, `diff`, `show` and `rewind`, which work on one stored run.

`autodev apply --pr`, and the pull request's description.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from autodev.core.errors import ConflictError, UsageError
from autodev.core.events import Forked
from autodev.core.text import fence_for, join_limited, pluralize, truncate_middle
from autodev.github.issues import issue_url_in
from autodev.github.pull_requests import PullRequestPublisher
from autodev.runs.rewind import rewind
from autodev.store.apply import apply_run, apply_run_to_branch, undo_run
from autodev.store.log_file import read_log
from autodev.store.record import RunRecord
from autodev.store.scratch import recover_if_killed
from autodev.store.store import RunDirectory, Store
from autodev.ui.render.events import event_lines, result_lines
from autodev.ui.render.evidence import markdown
from autodev.ui.render.terminal import Line, emit, escape_controls, print_lines
from autodev.workspace.apply.patch import read_journal
from autodev.workspace.git.repository import committed_blob, find_repository, uncommitted_paths

# GitHub takes a description of 65,536 characters.
_EVIDENCE_LENGTH, _QUOTE_LENGTH = 40_000, 4_000
_LEFT_OUT = (
    "The checks ran on files that differ from the commit, as with uncommitted work, which is not in this branch."
)


def find_run(run: str | None, directory: Path, applied: bool = False) -> RunDirectory:
    return (
        Store.from_environment().find(run)
        if run
        else Store.from_environment().latest(find_repository(directory), applied)
    )


def open_record(run: str | None, directory: Path, applied: bool = False) -> RunRecord:
    recover_if_killed(stored := find_run(run, directory, applied))
    return RunRecord(stored, read_log(stored.log))


def require_own_repository(record: RunRecord, directory: Path) -> None:
    """From within another checkout, the user would expect the patch to land there."""
    try:
        here = find_repository(directory)
    except UsageError:
        return
    if here != record.repository:
        raise UsageError(
            f"Run {record.id} belongs to {record.repository}, so apply it there. "
            f"For {here}, run: autodev diff {record.id} | git apply"
        )


def apply_unread(record: RunRecord, err: bool) -> None:
    """For `run --apply`, where nobody has looked at the patch."""
    dirty = uncommitted_paths(record.repository)
    discarded = [
        change.path
        for change in record.changes()
        if change.path in dirty and (not change.new or change.new.id == committed_blob(record.repository, change.path))
    ]
    if discarded:
        raise ConflictError(
            f"Not applied, as the patch discards your uncommitted work in {join_limited(discarded)}. "
            "Read it with `autodev diff`, and take it with `autodev apply` if that is right."
        )
    apply(record, err)


def apply(record: RunRecord, err: bool = False) -> None:
    repository = record.repository
    if (source := _applied_source(record)) and not record.directory.journal.exists():
        raise ConflictError(
            f"Nothing was written: your files were given the patch of {source}, with the steps that this fork left "
            f"behind. Take that out first: autodev apply --undo {source}"
        )
    dirty = uncommitted_paths(repository)
    earlier = read_journal(record.directory.journal)[1]
    edits = apply_run(record)
    if not edits:
        why = "your files already hold this patch" if record.tree_range else "the patch is empty"
        print_lines([Line(f"Nothing changed: {why}.")], err)
        return
    lines = [Line(f"Applied to {pluralize(len(edits), 'file')} in {repository}: {join_limited(edits)}.", "green")]
    ours = {path for path, edit in edits.items() if path in earlier and earlier[path].new == edit.old}
    if yours := [path for path in edits if path not in ours and dirty.intersection(map(str, Path(path, "_").parents))]:
        lines.append(Line(f"This changed files that held uncommitted work of yours: {join_limited(yours)}.", "yellow"))
    print_lines([*lines, *_doubts(record), Line(f"To take it back: autodev apply --undo {record.id}")], err)


def apply_to_branch(record: RunRecord, name: str) -> None:
    if commits := apply_run_to_branch(record, name):
        done = f"The branch {name} has the run's work, in {pluralize(commits, 'commit')}. Your files are as they were."
        print_lines([Line(done, "green"), *_doubts(record)])
    else:
        print_lines([Line("Nothing changed: the run has no commit and its patch is empty.")])


def _doubts(record: RunRecord) -> list[Line]:
    judgement = record.ending.judgement
    return [Line(f"The run's verdict was {judgement.verdict}. {judgement.summary}", "yellow")] * bool(record.exit_code)


def _applied_source(record: RunRecord) -> str | None:
    """The run that this one was forked from, if the user's files hold its patch."""
    sources = (RunDirectory(record.directory.home, e.source) for e in record.events if isinstance(e, Forked))
    return next((source.id for source in sources if source.journal.exists()), None)


def undo(record: RunRecord) -> None:
    edits = undo_run(record)
    done = f"Took the patch out of {pluralize(len(edits), 'file')}: {join_limited(edits)}."
    print_lines([Line(done if edits else "Nothing changed: your files no longer hold this patch.")])


def fork(source: RunRecord, step: int, as_json: bool) -> None:
    record = rewind(source, step)
    files = pluralize(len(record.changes()), "changed file")
    note = f"Forked {source.id} at step {step}, with {files}.\nGo on: autodev resume {record.id} [MESSAGE]"
    print_lines([Line(note)], err=True)
    emit(json.dumps(record.as_json()) if as_json else record.id)


def show(record: RunRecord, as_json: bool, as_markdown: bool) -> None:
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


def propose(record: RunRecord, branch: str | None) -> None:
    """Prints the pull request's URL, and all else on standard error."""
    proposal = PullRequestPublisher(record, branch)
    notes = [_LEFT_OUT] * proposal.leaves_work_out()
    made = proposal.make("\n\n".join(_description(record, notes)))
    if made.is_new:
        done = f"Opened a draft pull request from {made.branch} into {made.base}."
    else:
        done = (
            f"Pushed the new work to {made.branch}." if made.was_pushed else "The pull request already has this work."
        )
    if made.was_pushed and (count := proposal.own_commits()):
        notes.append(f"The branch also holds {pluralize(count, 'commit')} of yours that you had not pushed.")
    if record.exit_code:
        notes.append(f"{_doubt(record)} {record.ending.judgement.summary}")
    print_lines([Line(done, "green"), *(Line(note, "yellow") for note in notes)], err=True)
    emit(escape_controls(made.url))


def _doubt(record: RunRecord) -> str:
    ending = record.ending
    if record.exit_code in (1, 3):
        return f"The run's verdict was {ending.judgement.verdict}."
    return f"The run did not finish ({ending.stop_reason.replace('_', ' ')})."


def _description(record: RunRecord, notes: list[str]) -> Iterator[str]:
    if record.exit_code:
        yield f"> [!WARNING]\n> **{_doubt(record)}** Read the evidence before you merge."
    if issue := issue_url_in(record.started.objective):
        yield f"{'For' if record.exit_code else 'Closes'} {issue}"
    evidence = markdown(record)
    if len(evidence) > _EVIDENCE_LENGTH:
        # At a line's end, as half of a quotation would be markup.
        evidence = evidence[:_EVIDENCE_LENGTH].rpartition("\n")[0] + "\n\nThe rest is in `autodev show --markdown`."
    yield evidence
    yield from notes
    if not issue:
        yield f"### Objective\n\n{_quoted(record.started.objective)}"
    if record.ending.report:
        yield f"### The agent's own words, unchecked\n\n{_quoted(record.ending.report)}"
    yield f"Made by AutoDev, in run `{record.id}`."


def _quoted(text: str) -> str:
    """In a code block, it can mention nobody, close no issue and load no image."""
    text = truncate_middle(escape_controls(text), _QUOTE_LENGTH)
    fence = fence_for(text)
    return f"{fence}text\n{text}\n{fence}"
