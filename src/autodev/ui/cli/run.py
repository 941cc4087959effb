"""What `autodev run` and `autodev resume` do: work, print the result, and apply the patch if asked to."""

import json
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

from autodev.core.errors import ConflictError, UsageError
from autodev.core.results import StopReason, exit_code
from autodev.github.issues import expand_issue_url
from autodev.runs.attempts import run_attempts
from autodev.runs.request import OBJECTIVE_BYTES, Observer, clean_message
from autodev.runs.resume import resume
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.ui.cli import stored
from autodev.ui.cli.launch import request_from_flags, run_until_signal
from autodev.ui.render.changed_tests import accept_lines
from autodev.ui.render.events import result_lines
from autodev.ui.render.next_steps import apply_step, has_conflict_markers, read_step, resume_step
from autodev.ui.render.progress import open_progress
from autodev.ui.render.terminal import Line, emit, print_error, print_line, print_lines


@dataclass(frozen=True)
class _OutputFlags:
    """The flags that say what becomes of a run's result, and that are no settings of the run."""

    apply: bool
    as_json: bool
    events: bool

    @classmethod
    def pop_from(cls, flags: dict[str, Any]) -> Self:
        return cls(apply=flags.pop("apply"), as_json=flags.pop("as_json"), events=flags.pop("events"))

    @property
    def text_to_stderr(self) -> bool:
        """Whether standard output is kept for JSON."""
        return self.as_json or self.events


def start_run(objective: str | None, directory: Path, attempts: int, flags: dict[str, Any]) -> int:
    """Start a new run, or several attempts, and return the exit code."""
    if objective is None and sys.stdin and not sys.stdin.isatty():
        objective = "-"
    objective = _read_message(objective, "objective")
    if not objective:
        raise UsageError('The objective is empty. Say what to do, as in: autodev run "Fix the failing test"')
    objective = expand_issue_url(objective, directory)
    output = _OutputFlags.pop_from(flags)
    if attempts == 1:
        return _execute(partial(run, directory, request_from_flags(flags, objective)), output)
    models = flags.pop("model")
    return _execute(partial(run_attempts, directory, request_from_flags(flags, objective), attempts, models), output)


def resume_run(name: str | None, message: str | None, directory: Path, rebase: bool, flags: dict[str, Any]) -> int:
    """Resume the named run, or else the repository's latest, and return the exit code."""
    output = _OutputFlags.pop_from(flags)
    request = request_from_flags(flags)
    try:
        run_directory = stored.find_run(request.store, name, directory)
    except UsageError as error:
        if name and name.isalpha():
            raise UsageError(f'{error} To send it as a message: echo "{name}" | autodev resume -') from None
        raise
    request = replace(request, message=_read_message(message, "message"), rebase=rebase)
    return _execute(partial(resume, run_directory, request), output)


def _read_message(argument: str | None, what: str) -> str:
    """Return the argument's text, or for "-" that of standard input. `what` names it in an error."""
    # Python has decoded the argument by the locale, which may not be UTF-8.
    content = (argument or "").encode(errors="surrogateescape")
    if argument == "-":
        content = sys.stdin.buffer.read(OBJECTIVE_BYTES + 1)
    return clean_message(content.decode(errors="replace"), what)


def _execute(work: Callable[[Observer], Awaitable[RunRecord]], output: _OutputFlags) -> int:
    """Show the work's progress, print its result, and return the exit code."""
    if output.as_json and output.events:
        raise UsageError("--json and --events both write to standard output. Choose one.")
    with open_progress(stream_events=output.events) as progress:
        record = run_until_signal(work(progress))

    if record.ending.error:
        print_error(record.ending.error)
    print_lines([Line(""), *result_lines(record)], err=output.text_to_stderr)
    code = record.exit_code
    apply_failure = {}
    if output.apply and code == 0:
        try:
            stored.apply_unreviewed(record, err=output.text_to_stderr)
        except ConflictError as error:
            print_error(str(error))
            code = exit_code(error.reason)
            apply_failure = {"stop_reason": error.reason, "error": str(error)}
    elif record.tree_range:
        _print_patch_hints(record, output)
    if record.ending.stop_reason is not StopReason.FINISHED:
        print_line(resume_step(record).line, err=output.text_to_stderr)
    elif record.settings.goal != "review":  # its verdict is on the branch, which `resume` does not judge again
        accepting = accept_lines(["autodev", "resume", record.id], record.ending.judgement.evidence)
        print_lines(accepting, err=output.text_to_stderr)
    if output.as_json:
        emit(json.dumps(record.as_json() | apply_failure))
    return code


def _print_patch_hints(record: RunRecord, output: _OutputFlags) -> None:
    """Say how to read and apply a patch that was not applied."""
    if output.apply:
        print_line("Not applied, as the run did not exit 0.", err=output.text_to_stderr)
    print_line(read_step(record).line, err=output.text_to_stderr)
    if not record.is_from_image and not has_conflict_markers(record):
        print_line(apply_step(record).line, err=output.text_to_stderr)
