"""Writing to the log of GitHub Actions, whose runner obeys the commands that it finds in a step's output."""

import io
import re
from collections.abc import Iterator
from typing import TextIO

from autodev.core.escaping import escape_controls, one_line
from autodev.core.results import VerdictResult
from autodev.store.record import RunRecord
from autodev.ui.render.evidence import evidence_lines
from autodev.verification.definitions import locate_tests

# The runner takes `::` at the start of a line, and `##[` anywhere in one.
_COMMAND_START = re.compile(r"^[^\S\n]*:(?=:)|##(?=\[)", re.MULTILINE)
# A carriage return is special too, but `escape_controls` spells that out.
_SPECIAL_IN_MESSAGE = "%\n"
_SPECIAL_IN_PROPERTY = "%\n:,"
_MAX_MESSAGE_LENGTH = 4000
_MAX_FAILURES = 9  # GitHub shows ten errors for a step, and the verdict is one
_MAX_TITLE_LENGTH = 200


def annotation(level: str, message: str, **properties: object) -> str:
    """Return the workflow command that shows a message. It is one line, whatever the texts hold."""
    pairs = [
        f"{name}={_percent_encode(str(value), _SPECIAL_IN_PROPERTY)}"
        for name, value in properties.items()
        if value is not None
    ]
    return f"::{level} {','.join(pairs)}::{_percent_encode(message[:_MAX_MESSAGE_LENGTH], _SPECIAL_IN_MESSAGE)}"


def verdict_annotation(level: str, judgement: VerdictResult) -> str:
    """Return the annotation that gives a verdict and its evidence."""
    evidence = [line.text.strip() for line in evidence_lines(judgement.evidence)]
    message = "\n".join([one_line(judgement.summary), *evidence])
    return annotation(level, message, title=f"AutoDev's checks: {judgement.verdict}")


def failure_annotations(record: RunRecord) -> Iterator[str]:
    """Make an annotation for each of the first broken tests, at its definition where that can be found."""
    evidence = record.ending.judgement.evidence
    broken = evidence.broken[:_MAX_FAILURES]
    locations = locate_tests(broken, record.trees, record.tree)
    for test in broken:
        message = evidence.messages.get(test) or "It fails with the change."
        title = f"Broken: {test[:_MAX_TITLE_LENGTH]}"
        if location := locations.get(test):
            yield annotation("error", message, file=location.path, line=location.line, title=title)
        else:
            yield annotation("error", message, title=title)


def escape_workflow_commands(text: str) -> str:
    """Put a space into whatever the runner would take for a command."""
    return _COMMAND_START.sub(r"\g<0> ", escape_controls(text))


class WorkflowSafeStream(io.TextIOBase):
    """Wraps a stream, and escapes the workflow commands in all that is written to it.

    `::stop-commands::` would not do for standard error, which the runner reads in no fixed order with the output.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(escape_workflow_commands(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


def _percent_encode(text: str, special: str) -> str:
    return escape_controls(text).translate({ord(character): f"%{ord(character):02X}" for character in special})
