"""`autodev run` and `resume`."""

import json
import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from autodev.core.errors import ConflictError, UsageError
from autodev.core.results import StopReason, exit_code
from autodev.github.issues import expand_issue_url
from autodev.runs.attempts import run_attempts
from autodev.runs.request import OBJECTIVE_BYTES, Observer, RunRequest, clean_message
from autodev.runs.resume import resume
from autodev.runs.start import run
from autodev.store.record import RunRecord
from autodev.ui.cli import stored
from autodev.ui.cli.launch import options_from, run_until_signal, with_one_model
from autodev.ui.render.events import result_lines
from autodev.ui.render.progress import open_progress
from autodev.ui.render.terminal import Line, emit, print_error, print_lines

_NEEDED_TO_GO_ON = {
    StopReason.COST_LIMIT: " --max-cost USD",
    StopReason.TOKEN_LIMIT: " --max-tokens N",
    StopReason.GAVE_UP: " MESSAGE",
}
Job = Callable[[RunRequest, Observer], Awaitable[RunRecord]]


def start(objective: str | None, directory: Path, attempts: int | None, flags: dict[str, Any]) -> int:
    piped = objective is None and sys.stdin and not sys.stdin.isatty()
    if not (objective := _read_text("-" if piped else objective, "objective")):
        raise UsageError('The objective is empty. Say what to do, as in: autodev run "Fix the failing test"')
    objective = expand_issue_url(objective, directory)
    if (attempts or 1) == 1:
        return _carry_out(partial(run, directory), objective, **with_one_model(flags))
    models = flags.pop("model")

    def job(options: RunRequest, observer: Observer) -> Awaitable[RunRecord]:
        return run_attempts(directory, options, attempts or 1, models, observer)

    return _carry_out(job, objective, **flags)


def go_on(name: str | None, message: str | None, directory: Path, flags: dict[str, Any]) -> int:
    try:
        run_directory = stored.find_run(name, directory)
    except UsageError as error:
        hint = f' To send it as a message: echo "{name}" | autodev resume -' if name and name.isalpha() else ""
        raise UsageError(f"{error}{hint}") from None
    return _carry_out(partial(resume, run_directory), _read_text(message, "message"), **with_one_model(flags))


def _read_text(argument: str | None, what: str) -> str:
    given = sys.stdin.buffer.read(OBJECTIVE_BYTES + 1) if argument == "-" else os.fsencode(argument or "")
    return clean_message(given.decode(errors="replace"), what)


def _carry_out(job: Job, message: str, apply: bool, as_json: bool, events: bool, **flags: Any) -> int:
    if as_json and events:
        raise UsageError("--json and --events both write to standard output. Choose one.")
    with open_progress(events) as progress:
        record = run_until_signal(job(options_from(message, flags), progress))
    return _conclude(record, apply, as_json, for_people_on_stderr=as_json or events)


def _conclude(record: RunRecord, apply: bool, as_json: bool, for_people_on_stderr: bool) -> int:
    if record.ending.error:
        print_error(record.ending.error)
    print_lines([Line(""), *result_lines(record)], err=for_people_on_stderr)
    code, failure = record.exit_code, {}
    if apply and code == 0:
        try:
            stored.apply_unread(record, err=for_people_on_stderr)
        except ConflictError as error:
            print_error(str(error))
            code, failure = exit_code(error.reason), {"stop_reason": error.reason, "error": str(error)}
    elif record.tree_range:
        held_back = "Not applied, as the run did not exit 0.\n" if apply else ""
        hint = f"{held_back}Read it: autodev diff {record.id}"
        hint += f"\nTake it: autodev apply {record.id}" * (not record.is_from_image)
        print_lines([Line(hint)], err=for_people_on_stderr)
    if record.ending.stop_reason is not StopReason.FINISHED:
        needed = _NEEDED_TO_GO_ON.get(record.ending.stop_reason, "")
        print_lines([Line(f"Go on:   autodev resume {record.id}{needed}")], err=for_people_on_stderr)
    if as_json:
        emit(json.dumps(record.as_json() | failure))
    return code
