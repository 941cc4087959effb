"""Writing to the log of GitHub Actions, whose runner obeys commands that it finds in a step's output."""

import io
import re
from typing import TextIO

from autodev.ui.terminal import printable

# The runner takes `::` at the start of a line, and `##[` anywhere in one.
_COMMAND_START = re.compile(r"^[^\S\n]*:(?=:)|##(?=\[)", re.MULTILINE)
_IN_MESSAGE, _IN_PROPERTY = "%\n", "%\n:,"  # `printable` sees to a carriage return
_MESSAGE_LENGTH = 4000


def annotation(level: str, message: str, **properties: object) -> str:
    """One line, whatever the texts hold."""
    pairs = (f"{name}={_escaped(str(value), _IN_PROPERTY)}" for name, value in properties.items() if value is not None)
    return f"::{level} {','.join(pairs)}::{_escaped(message[:_MESSAGE_LENGTH], _IN_MESSAGE)}"


def defused(text: str) -> str:
    return _COMMAND_START.sub(r"\g<0> ", printable(text))


class DefusingStream(io.TextIOBase):
    """`::stop-commands::` would not do for standard error, which the runner reads in no fixed order with the output."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(defused(text))
        return len(text)

    def flush(self) -> None:
        self._stream.flush()


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(letter):02X}" if letter in special else letter for letter in printable(text))
