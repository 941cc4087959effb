"""`autodev run`."""

import asyncio
import json
import os
import signal
import sys

import click

from autodev.core.errors import ConflictError, UsageError
from autodev.core.outcome import exit_code
from autodev.runs.options import OBJECTIVE_BYTES, Options
from autodev.runs.record import Record
from autodev.runs.run import Observer, run
from autodev.ui import commands
from autodev.ui.progress import open_progress
from autodev.ui.terminal import Line, emit, print_error, print_lines
from autodev.ui.wording import result_lines


def read_objective(argument: str | None) -> str:
    if argument == "-" or (argument is None and sys.stdin and not sys.stdin.isatty()):
        given = sys.stdin.buffer.read(OBJECTIVE_BYTES + 1)
    else:
        given = os.fsencode(argument or "")
    if len(given) > OBJECTIVE_BYTES:
        raise UsageError(f"The objective is over {OBJECTIVE_BYTES >> 20} MB. Put the bulk in a file in the repository.")
    objective = given.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()
    if "\0" in objective:
        raise UsageError("The objective is not UTF-8 text. Save it as UTF-8.")
    if not objective:
        raise UsageError('The objective is empty. Say what to do, as in: autodev run "Fix the failing test"')
    return objective


def start(options: Options, apply: bool, as_json: bool, stream_events: bool) -> int:
    with open_progress(stream_events) as progress:
        try:
            record = asyncio.run(_run_until_signalled(options, progress))
        except asyncio.CancelledError:
            raise click.Abort from None

    if record.ending.error:
        print_error(record.ending.error)
    for_people_on_stderr = as_json or stream_events
    print_lines([Line(""), *result_lines(record)], err=for_people_on_stderr)
    code, failure = record.exit_code, {}
    if apply and code == 0:
        try:
            commands.apply_unread(record, err=for_people_on_stderr)
        except ConflictError as error:
            print_error(str(error))
            code, failure = exit_code(error.reason), {"stop_reason": error.reason, "error": str(error)}
    elif record.span:
        held_back = "Not applied, as the run did not exit 0.\n" if apply else ""
        hint = f"{held_back}Read it: autodev diff {record.stored.id}\nTake it: autodev apply {record.stored.id}"
        print_lines([Line(hint)], err=for_people_on_stderr)
    if as_json:
        emit(json.dumps(record.as_json() | failure))
    return code


async def _run_until_signalled(options: Options, observer: Observer) -> Record:
    task = asyncio.ensure_future(run(options, observer))

    def interrupt() -> None:
        # A second signal must not cut short the saving of the work.
        if not task.cancelling():
            task.cancel()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup means it
            asyncio.get_running_loop().add_signal_handler(number, interrupt)
    return await task
