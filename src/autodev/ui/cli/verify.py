"""What `autodev verify` does: judge a change, and print the result as text, JSON or GitHub's annotations."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, cast

from autodev.core.errors import AutoDevError, UsageError
from autodev.core.results import StopReason, Verdict, exit_code
from autodev.runs.request import clean_message
from autodev.runs.verify import PatchFile, find_change, is_in_ci, verify_change
from autodev.store.record import RunRecord
from autodev.ui.cli.annotations import WorkflowSafeStream, annotation, failure_annotations, verdict_annotation
from autodev.ui.cli.launch import request_from_flags, run_until_signal
from autodev.ui.render.changed_tests import accept_lines
from autodev.ui.render.events import result_lines
from autodev.ui.render.evidence import markdown
from autodev.ui.render.next_steps import acceptance_steps
from autodev.ui.render.progress import open_progress
from autodev.ui.render.terminal import Line, emit, print_error, print_lines
from autodev.workspace.git.patch_file import MAX_PATCH_BYTES


@dataclass(frozen=True, kw_only=True)
class VerifyArguments:
    """The arguments of `autodev verify` that are no settings."""

    base: str | None
    directory: Path
    patch: str | None
    run: str | None
    objective: str | None
    as_json: bool
    github: bool


def verify(arguments: VerifyArguments, flags: dict[str, Any]) -> int:
    """Verify the change, print the result, and return the exit code."""
    if arguments.as_json and arguments.github:
        raise UsageError("--json and --github both write to standard output. Choose one.")
    with ExitStack() as stack:
        if arguments.github:
            stack.enter_context(redirect_stderr(cast(TextIO, WorkflowSafeStream(sys.stderr))))
        try:
            record = _verify(arguments, flags)
        except AutoDevError as error:
            if not arguments.github:
                raise
            print_error(str(error))
            emit(annotation("error", str(error), title="AutoDev verified nothing"))
            return exit_code(error.reason)
        if record.ending.error:
            print_error(record.ending.error)
        lines = [Line(""), *result_lines(record), *_next_steps(record, arguments)]
        print_lines(lines, err=arguments.as_json or arguments.github)
    if arguments.as_json:
        emit(json.dumps(record.as_json()))
    elif arguments.github:
        _report_to_github(record)
    return record.exit_code


def _verify(arguments: VerifyArguments, flags: dict[str, Any]) -> RunRecord:
    request = request_from_flags(flags, clean_message(arguments.objective or "", "objective"))
    patch = None
    if arguments.patch == "-":
        patch = PatchFile("the patch", sys.stdin.buffer.read(MAX_PATCH_BYTES + 1))
    elif arguments.patch is not None:
        patch = PatchFile.read(Path(arguments.patch))
    source = find_change(arguments.directory, request.store, base=arguments.base, patch=patch, run=arguments.run)
    with open_progress(stream_events=False) as progress:
        return run_until_signal(verify_change(source, request, progress, someone_waits=not is_in_ci()))


def _next_steps(record: RunRecord, arguments: VerifyArguments) -> Iterator[Line]:
    evidence = record.ending.judgement.evidence
    has_output_to_read = record.exit_code != 0 and any(check.after.status == "failed" for check in evidence.checks)
    if has_output_to_read and not arguments.github:
        yield Line(f"Read the checks' output: autodev show {record.id}")
    if not arguments.github:
        yield from (Line(step.line) for step in acceptance_steps(record))
    if arguments.patch == "-":
        yield from accept_lines(["autodev", "verify", "--run", record.id], evidence)
    else:
        yield from accept_lines(["autodev", *sys.argv[1:]], evidence)


def _report_to_github(record: RunRecord) -> None:
    """Print the annotations, and add the evidence to the job's summary."""
    ending = record.ending
    if ending.stop_reason is StopReason.FINISHED:
        is_accepted = ending.judgement.verdict in (Verdict.VERIFIED, Verdict.PASSING)
        emit(verdict_annotation("notice" if is_accepted else "error", ending.judgement))
    else:
        emit(annotation("error", ending.error or ending.stop_reason, title="AutoDev verified nothing"))
    for line in failure_annotations(record):
        emit(line)
    if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(summary, "a", encoding="utf-8") as file:
            file.write(f"{markdown(record)}\n")
