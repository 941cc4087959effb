"""What `autodev review` does: review a branch, and print the result as text, JSON or GitHub's annotations."""

import json
import sys
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stderr
from pathlib import Path
from typing import Any, TextIO, cast

import click

from autodev.core.errors import AutoDevError, Interrupted, UsageError, to_user_error
from autodev.core.escaping import one_line
from autodev.core.results import StopReason, Verdict
from autodev.core.text import pluralize
from autodev.review.findings import Finding
from autodev.review.review import Review, review_branch
from autodev.ui.cli.annotations import WorkflowSafeStream, annotation, verdict_annotation
from autodev.ui.cli.launch import request_from_flags, run_until_signal
from autodev.ui.render.changed_tests import accept_lines
from autodev.ui.render.events import usage_line, verdict_lines
from autodev.ui.render.evidence import evidence_lines
from autodev.ui.render.progress import open_progress
from autodev.ui.render.terminal import Line, emit, print_error, print_lines, quoted

_SEVERITY_COLOURS = {"error": "red", "warning": "yellow", "note": ""}
_VERDICT_LEVELS = {Verdict.FAILED: "error", Verdict.UNVERIFIED: "warning"}
_LOCATION_REMARKS = {
    "unchanged": " (not changed by the branch)",
    "deleted": " (deleted by the branch)",
    "no_such_line": " (the file has no such line)",
    "no_such_file": " (there is no such file)",
}


def review(base: str | None, directory: Path, as_json: bool, github: bool, flags: dict[str, Any]) -> int:
    """Review the branch, print the result, and return the exit code. An error is a result too, in the same format."""
    with ExitStack() as stack:
        if github:
            stack.enter_context(redirect_stderr(cast(TextIO, WorkflowSafeStream(sys.stderr))))
        try:
            if as_json and github:
                raise UsageError("--json and --github both write to standard output. Choose one.")
            request = request_from_flags(flags)
            with open_progress(stream_events=False) as progress:
                result = run_until_signal(review_branch(directory, base, request, progress))
        except click.Abort:
            result = Review.of_failure(Interrupted())
        except (AutoDevError, OSError) as error:
            result = Review.of_failure(to_user_error(error))
        if result.ending.error:
            print_error(result.ending.error)
        if result.branch:
            print_lines([*_check_lines(result), *_reviewer_lines(result)], err=as_json or github)
            accepting = accept_lines(["autodev", *sys.argv[1:]], result.ending.judgement.evidence)
            print_lines(accepting, err=as_json or github)
    if as_json:
        emit(json.dumps(result.as_json()))
    elif github:
        emit("\n".join(_annotations(result)))
    return result.exit_code


def _check_lines(result: Review) -> Iterator[Line]:
    """Describe the branch, and what running the checks showed."""
    judgement = result.ending.judgement
    branch = result.branch
    if result.files and branch:
        files = pluralize(len(result.files), "changed file")
        yield Line("")
        yield Line(f"{branch.branch} against {branch.base} ({branch.commit[:12]}): {files}", "bold")
        yield from verdict_lines(result.ending, explain_stop=False)
    else:
        yield Line(judgement.summary)
    yield from evidence_lines(judgement.evidence)


def _reviewer_lines(result: Review) -> Iterator[Line]:
    """Describe what the reviewing agent found, if it ran."""
    if not result.record:
        return
    has_finished = result.ending.stop_reason is StopReason.FINISHED
    count = pluralize(len(result.findings), "finding")
    yield Line("")
    if has_finished:
        yield Line(f"The reviewer's own words, unchecked, with {count}:", "bold")
    else:
        yield Line(f"The reviewer did not finish. It has given {count}, unchecked.", "bold")
    for finding in result.findings:
        text = f"{_describe_location(finding)}: {finding.severity}: {finding.message}".replace("\n", "\n  ")
        yield quoted(text, _SEVERITY_COLOURS[finding.severity])
    if result.remarks:
        if result.findings:
            yield quoted("")
        yield quoted(result.remarks)
    yield usage_line(result.record)
    if not has_finished:
        yield Line(f"Go on: autodev resume {result.record.id}")


def _describe_location(finding: Finding) -> str:
    return one_line(finding.location) + _LOCATION_REMARKS.get(finding.place, "")


def _annotations(result: Review) -> Iterator[str]:
    """Make the annotations. GitHub shows only the first few of each level, so what the checks found comes first."""
    ending = result.ending
    judgement = ending.judgement
    if ending.stop_reason is not StopReason.FINISHED:
        yield annotation("error", ending.error or ending.stop_reason, title="AutoDev's review did not finish")
    if result.branch:
        level = _VERDICT_LEVELS.get(judgement.verdict, "notice") if result.files else "notice"
        yield verdict_annotation(level, judgement)
    title = "AutoDev's reviewer (unchecked)"
    for finding in result.findings:
        level = "notice" if finding.severity == "note" else finding.severity
        if finding.place in ("changed", "unchanged"):
            yield annotation(
                level, finding.message, file=finding.file, line=finding.line, endLine=finding.end_line, title=title
            )
        else:
            yield annotation(level, f"{_describe_location(finding)}: {finding.message}", title=title)
    if result.remarks:
        yield annotation("notice", result.remarks, title=title)
