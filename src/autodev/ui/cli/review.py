"""`autodev review`.

Writing to the log of GitHub Actions, whose runner obeys commands that it finds in a step's output.
"""

import io
import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext, redirect_stderr
from pathlib import Path
from typing import Any, TextIO, cast

import click

from autodev.core.errors import AutoDevError, Interrupted, UsageError, to_user_error
from autodev.core.results import StopReason, Verdict
from autodev.core.text import pluralize
from autodev.review.findings import Finding
from autodev.review.review import Review, review_branch
from autodev.ui.cli.launch import options_from, run_until_signal, with_one_model
from autodev.ui.render.events import result_lines
from autodev.ui.render.evidence import evidence_lines, one_line
from autodev.ui.render.progress import open_progress
from autodev.ui.render.terminal import Line, emit, escape_controls, print_error, print_lines

_COLOURS = {"error": "red", "warning": "yellow", "note": "", "notice": "green"}
_REMARKS = {
    "unchanged": " (not changed by the branch)",
    "deleted": " (deleted by the branch)",
    "no_such_line": " (the file has no such line)",
    "no_such_file": " (there is no such file)",
}
_LEVELS = {Verdict.FAILED: "error", Verdict.UNVERIFIED: "warning"}
# The runner takes `::` at the start of a line, and `##[` anywhere in one.
_COMMAND_START = re.compile(r"^[^\S\n]*:(?=:)|##(?=\[)", re.MULTILINE)
_IN_MESSAGE, _IN_PROPERTY = "%\n", "%\n:,"  # `escape_controls` sees to a carriage return
_MESSAGE_LENGTH = 4000


def review(base: str | None, directory: Path, as_json: bool, github: bool, flags: dict[str, Any]) -> int:
    with redirect_stderr(cast(TextIO, DefusingStream(sys.stderr))) if github else nullcontext():
        try:
            if as_json and github:
                raise UsageError("--json and --github both write to standard output. Choose one.")
            options = options_from("", with_one_model(flags))
            with open_progress(False) as progress:
                result = run_until_signal(review_branch(directory, base, options, progress))
        except click.Abort:
            result = Review.of_failure(Interrupted())
        except (AutoDevError, OSError) as error:
            result = Review.of_failure(to_user_error(error))
        if result.ending.error:
            print_error(result.ending.error)
        if result.branch:
            print_lines(_lines(result), err=as_json or github)
    if as_json:
        emit(json.dumps(result.as_json()))
    elif github:
        emit("\n".join(_annotations(result)))
    return result.exit_code


def _lines(result: Review) -> Iterator[Line]:
    judgement, record = result.ending.judgement, result.record
    if result.files and (divergence := result.branch):
        files = pluralize(len(result.files), "changed file")
        yield Line(f"\n{divergence.branch} against {divergence.base} ({divergence.commit[:12]}): {files}", "bold")
        yield Line(
            f"{judgement.verdict.upper()}: {judgement.summary}", _COLOURS[_LEVELS.get(judgement.verdict, "notice")]
        )
    else:
        yield Line(judgement.summary)
    yield from evidence_lines(judgement.evidence)
    if not record:
        return
    yield Line(f"\n{_heading(result)}", "bold")
    for finding in result.findings:
        text = f"{_where(finding)}: {finding.severity}: {finding.message}".replace("\n", "\n  ")
        yield Line(_marked(text), _COLOURS[finding.severity])
    if result.remarks:
        yield Line(_marked("\n" * bool(result.findings) + result.remarks))
    *_, steps_and_cost = result_lines(record)
    yield steps_and_cost
    if result.ending.stop_reason is not StopReason.FINISHED:
        yield Line(f"Go on: autodev resume {record.id}")


def _marked(words: str) -> str:
    """On every line, so that no model's words can pass for a verdict."""
    return "\n".join(f"  | {line}".rstrip() for line in words.split("\n"))


def _heading(result: Review) -> str:
    count = pluralize(len(result.findings), "finding")
    if result.ending.stop_reason is not StopReason.FINISHED:
        return f"The reviewer did not finish. It has given {count}, unchecked."
    return f"The reviewer's own words, unchecked, with {count}:"


def _where(finding: Finding) -> str:
    return one_line(finding.location) + _REMARKS.get(finding.place, "")


def _annotations(result: Review) -> Iterator[str]:
    """GitHub shows only the first few of each level, so what the checks found comes first."""
    ending, judgement = result.ending, result.ending.judgement
    if ending.stop_reason is not StopReason.FINISHED:
        yield annotation("error", ending.error or ending.stop_reason, title="AutoDev's review did not finish")
    if result.branch:
        text = "\n".join([judgement.summary, *(line.text.strip() for line in evidence_lines(judgement.evidence))])
        level = _LEVELS.get(judgement.verdict, "notice") if result.files else "notice"
        yield annotation(level, text, title=f"AutoDev's checks: {judgement.verdict}")
    title = "AutoDev's reviewer (unchecked)"
    for finding in result.findings:
        level = "notice" if finding.severity == "note" else finding.severity
        if finding.place in ("changed", "unchanged"):
            place = {"file": finding.file, "line": finding.line, "endLine": finding.end_line}
            yield annotation(level, finding.message, **place, title=title)
        else:
            yield annotation(level, f"{_where(finding)}: {finding.message}", title=title)
    if result.remarks:
        yield annotation("notice", result.remarks, title=title)


def annotation(level: str, message: str, **properties: object) -> str:
    """One line, whatever the texts hold."""
    pairs = (f"{name}={_escaped(str(value), _IN_PROPERTY)}" for name, value in properties.items() if value is not None)
    return f"::{level} {','.join(pairs)}::{_escaped(message[:_MESSAGE_LENGTH], _IN_MESSAGE)}"


def escape_workflow_commands(text: str) -> str:
    return _COMMAND_START.sub(r"\g<0> ", escape_controls(text))


class DefusingStream(io.TextIOBase):
    """`::stop-commands::` would not do for standard error, which the runner reads in no fixed order with the output."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_workflow_commands(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(letter):02X}" if letter in special else letter for letter in escape_controls(text))
