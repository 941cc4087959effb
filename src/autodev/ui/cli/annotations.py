"""Writing to the log of GitHub Actions, whose runner obeys the commands that it finds in a step's output."""

import io
import re
from typing import TextIO

from autodev.core.escaping import escape_controls

# The runner takes `::` at the start of a line, and `##[` anywhere in one.
_COMMAND_START = re.compile(r"^[^\S\n]*:(?=:)|##(?=\[)", re.MULTILINE)
# A carriage return is special too, but `escape_controls` spells that out.
_SPECIAL_IN_MESSAGE = "%\n"
_SPECIAL_IN_PROPERTY = "%\n:,"
_MAX_MESSAGE_LENGTH = 4000


def annotation(level: str, message: str, **properties: object) -> str:
    """Return the workflow command that shows a message. It is one line, whatever the texts hold."""
    pairs = [
        f"{name}={_percent_encode(str(value), _SPECIAL_IN_PROPERTY)}"
        for name, value in properties.items()
        if value is not None
    ]
    return f"::{level} {','.join(pairs)}::{_percent_encode(message[:_MAX_MESSAGE_LENGTH], _SPECIAL_IN_MESSAGE)}"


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
