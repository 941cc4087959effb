"""Telling the shell's reports apart from the output around them, on one pipe."""

import re
import secrets
from typing import NamedTuple

_LONGEST_FRAME = 64


class Frame(NamedTuple):
    kind: str  # begin or end of a command, or exit of the shell
    status: int


class Framing:
    def __init__(self) -> None:
        self._token = secrets.token_hex(12)
        self._pattern = re.compile(rb"\x1e%s (begin|end|exit) (\d{1,3})\n" % self._token.encode())
        self._pending = b""

    def script(self, kind: str) -> str:
        """Prints a frame with the last status. A trace of this text is no frame, as the first byte is escaped."""
        return rf"\builtin printf '\036{self._token} {kind} %d\n' $?"

    def feed(self, chunk: bytes) -> None:
        self._pending += chunk

    def take(self) -> tuple[bytes, Frame | None]:
        """The output up to the next frame, and that frame if it has arrived."""
        pending = self._pending
        if match := self._pattern.search(pending):
            self._pending = pending[match.end() :]
            return pending[: match.start()], Frame(match[1].decode(), int(match[2]))
        partial = pending.rfind(b"\x1e", -_LONGEST_FRAME)
        settled = len(pending) if partial < 0 else partial
        self._pending = pending[settled:]
        return pending[:settled], None
