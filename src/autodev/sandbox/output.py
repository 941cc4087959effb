"""A command's output, in bounded memory.

The output organizer: a command's errors and failing cases first, and the rest without its noise.
"""

import re
from itertools import groupby, islice

KEPT_BYTES = 16 * 2**20
TAIL_BYTES = 64 * 2**10
_MOST_READ = 2 * 2**20
_SHORT_LINES = 25  # output that is read at a glance needs no list of its errors
_MOST_ERRORS, _ERROR_LENGTH = 20, 240
_REPEATS = 4
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0-B])")
_PROGRESS = re.compile(r"\d%|\d/\d|\.\.\.|[=#█━]{3}|^\W*$")
_BAR = re.compile(r"\d%\s?[|\[]|[|\]]\s{0,3}\d+%|[█━]{5}|^Progress \(|^\s*Download(ing|ed)\b")
_ERROR = re.compile(
    r"^\s{0,8}(FAILED|FAIL\b|ERROR\b|E {3}|--- FAIL|not ok |[✖●×] |panic:|\[ERROR\] \S|\w*(Error|Exception)\b|-->)"  # noqa: RUF001
    r"|^[^\s:]{1,200}:\d+(:\d+)?: \S|\berror(\[\w+\]| TS\d+)?: |\.\.\. (FAILED|FAIL|ERROR)$| panicked at |\*\*\*Failed"
)


class Output:
    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self.head = bytearray()
        self.tail = b""
        self.size = 0
        self._kept = kept

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.head += chunk[: self._kept - len(self.head)]
        self.tail = (self.tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]

    def excerpt(self, most: int, hint: str = "") -> str:
        """The text, without its middle if it has more than `most` bytes."""
        if self.size <= most:
            return self.head.decode(errors="replace")
        head, tail = self.head[: most // 2], self.tail[-(most // 2) :]
        # Cut at a line's end, unless the lines are so long that little would be left.
        if (end := head.rfind(b"\n")) > len(head) // 2:
            head = head[:end]
        if (start := tail.find(b"\n")) < len(tail) // 2:
            tail = tail[start + 1 :]
        gap = f"\n[... {self.size - len(head) - len(tail):,} bytes omitted.{hint and ' ' + hint} ...]\n"
        return head.decode(errors="replace") + gap + tail.decode(errors="replace")


def organize(output: Output, most: int, hint: str = "", failed: bool = True, verbatim: bool = False) -> str:
    """At most about `most` bytes. With `verbatim`, as for a command that prints a file, what fits keeps every line."""
    text = readable_text(output)
    if verbatim and output.size <= _MOST_READ and len(text.encode()) <= most:
        return text
    lines = _without_repeats([line for line in text.split("\n") if not _BAR.search(line[:_ERROR_LENGTH])])
    errors = _errors(lines, most // 3) if failed and (len(lines) > _SHORT_LINES or len(text) > most) else ""
    room = most - len(errors.encode())
    if output.size > _MOST_READ:
        # A byte that is not UTF-8 is shown as three.
        is_binary = len(output.excerpt(room).encode()) > room + _ERROR_LENGTH
        return errors + without_controls(output.excerpt(room // 3 if is_binary else room, hint))
    (rest := Output()).add("\n".join(lines).encode())
    if verbatim and hint and rest.size <= room:
        rest.add(f"[{hint}]".encode())
    return errors + rest.excerpt(room, hint)


def readable_text(output: Output) -> str:
    """As a terminal would show it. Of very long output, only the two ends."""
    ends = output.head if output.size <= _MOST_READ else output.head[:_MOST_READ] + b"\n[...]\n" + output.tail
    return without_controls(ends.decode(errors="replace"))


def without_controls(text: str) -> str:
    lines = _ESCAPE.sub("", text).split("\n")
    return "\n".join(_last_drawn(line) if "\r" in line.removesuffix("\r") else line for line in lines)


def _last_drawn(line: str) -> str:
    *overwritten, last = line.rstrip("\r").split("\r")
    return "\n".join([*(part for part in overwritten if not _PROGRESS.search(part)), last])


def _without_repeats(lines: list[str]) -> list[str]:
    kept = []
    for line, run in groupby(lines):
        count = sum(1 for _ in run)
        if count < _REPEATS:
            kept += [line] * count
        else:
            kept += [line, f"[The line above comes {count:,} times.]"] if line.strip() else [line]
    return kept


def _errors(lines: list[str], most: int) -> str:
    starts = (line[:_ERROR_LENGTH].rstrip() for line in lines)
    found = dict.fromkeys(line for line in starts if _ERROR.search(line))
    shown = []
    for line in islice(found, _MOST_ERRORS):
        if (most := most - len(line.encode()) - 1) > 0:
            shown.append(line)
    more = [f"[and {len(found) - len(shown):,} more]"] * (len(found) > len(shown))
    return "\n".join(["Errors and failing cases:", *shown, *more, "", "Output:", ""]) if shown else ""
