"""A command's output: `Output` collects it in bounded memory, and `organize` shortens it for a reader."""

import re
from itertools import groupby, islice

KEPT_BYTES = 16 * 2**20
TAIL_BYTES = 64 * 2**10
_MAX_SCANNED_BYTES = 2 * 2**20  # of longer output, only this much and the tail are searched for errors
_SHORT_OUTPUT_LINES = 25  # output that is read at a glance needs no list of its errors
_MAX_ERRORS = 20
_MAX_ERROR_LENGTH = 240
_MIN_REPEATS_TO_COLLAPSE = 4
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|\([0-B])")
_PROGRESS_TEXT = re.compile(r"\d%|\d/\d|\.\.\.|[=#█━]{3}|^\W*$")
_PROGRESS_BAR = re.compile(r"\d%\s?[|\[]|[|\]]\s{0,3}\d+%|[█━]{5}|^Progress \(|^\s*Download(ing|ed)\b")
_ERROR_LINE = re.compile(
    r"^\s{0,8}(FAILED|FAIL\b|ERROR\b|E {3}|--- FAIL|not ok |[✖●×] |panic:|\[ERROR\] \S|\w*(Error|Exception)\b|-->)"  # noqa: RUF001
    r"|^[^\s:]{1,200}:\d+(:\d+)?: \S|\berror(\[\w+\]| TS\d+)?: |\.\.\. (FAILED|FAIL|ERROR)$| panicked at |\*\*\*Failed"
)


class Output:
    """Collects output of any length. It keeps the first `kept` bytes, the last `TAIL_BYTES`, and the total size."""

    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self.head = bytearray()
        self.tail = b""
        self.size = 0
        self._kept = kept

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.head += chunk[: self._kept - len(self.head)]
        self.tail = (self.tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]

    def excerpt(self, limit: int, hint: str = "") -> str:
        """Return the text. If it has more than `limit` bytes, a note that includes `hint` replaces its middle."""
        if self.size <= limit:
            return self.head.decode(errors="replace")
        head = self.head[: limit // 2]
        tail = self.tail[-(limit // 2) :]
        # Cut at a line's end, unless the lines are so long that little would be left.
        if (end := head.rfind(b"\n")) > len(head) // 2:
            head = head[:end]
        if (start := tail.find(b"\n")) < len(tail) // 2:
            tail = tail[start + 1 :]
        note = f"{self.size - len(head) - len(tail):,} bytes omitted."
        if hint:
            note += f" {hint}"
        return f"{head.decode(errors='replace')}\n[... {note} ...]\n{tail.decode(errors='replace')}"


def organize(output: Output, limit: int, hint: str = "", failed: bool = True, verbatim: bool = False) -> str:
    """Return output in about `limit` bytes at most, without colours, progress bars and repeated lines.

    If the command `failed`, long output starts with a list of its errors and failing cases. `hint` says how to get what
    was left out. With `verbatim`, as for a command that prints a file, output that fits keeps every line.
    """
    text = readable_text(output)
    is_scanned_whole = output.size <= _MAX_SCANNED_BYTES
    if verbatim and is_scanned_whole and len(text.encode()) <= limit:
        return text

    lines = [line for line in text.split("\n") if not _PROGRESS_BAR.search(line[:_MAX_ERROR_LENGTH])]
    lines = _collapse_repeats(lines)
    error_list = ""
    if failed and (len(lines) > _SHORT_OUTPUT_LINES or len(text) > limit):
        error_list = _list_errors(lines, limit // 3)
    budget = limit - len(error_list.encode())

    if not is_scanned_whole:
        # A byte that is not UTF-8 is shown as three, so binary output gets a third of the budget.
        if len(output.excerpt(budget).encode()) > budget + _MAX_ERROR_LENGTH:
            budget //= 3
        return error_list + without_controls(output.excerpt(budget, hint))

    cleaned = Output()
    cleaned.add("\n".join(lines).encode())
    if verbatim and hint and cleaned.size <= budget:
        # It fits only because lines were dropped, so the reader needs the hint although nothing is cut.
        cleaned.add(f"[{hint}]".encode())
    return error_list + cleaned.excerpt(budget, hint)


def readable_text(output: Output) -> str:
    """Return the output as a terminal would show it. Of very long output, only the two ends are included."""
    data = output.head
    if output.size > _MAX_SCANNED_BYTES:
        data = output.head[:_MAX_SCANNED_BYTES] + b"\n[...]\n" + output.tail
    return without_controls(data.decode(errors="replace"))


def without_controls(text: str) -> str:
    """Remove terminal escape sequences, and progress reports that a carriage return overwrote."""
    lines = _ESCAPE_SEQUENCE.sub("", text).split("\n")
    return "\n".join(_without_overwritten_progress(line) if "\r" in line.removesuffix("\r") else line for line in lines)


def _without_overwritten_progress(line: str) -> str:
    """Split a line at its carriage returns. Overwritten parts that are not progress reports become lines."""
    *overwritten, last = line.rstrip("\r").split("\r")
    kept = [part for part in overwritten if not _PROGRESS_TEXT.search(part)]
    return "\n".join([*kept, last])


def _collapse_repeats(lines: list[str]) -> list[str]:
    kept: list[str] = []
    for line, group in groupby(lines):
        repeats = list(group)
        if len(repeats) < _MIN_REPEATS_TO_COLLAPSE:
            kept += repeats
            continue
        kept.append(line)
        if line.strip():
            kept.append(f"[The line above comes {len(repeats):,} times.]")
    return kept


def _list_errors(lines: list[str], budget: int) -> str:
    """Return a section that lists the distinct error lines that fit in `budget` bytes, or an empty string."""
    shortened = (line[:_MAX_ERROR_LENGTH].rstrip() for line in lines)
    errors = dict.fromkeys(line for line in shortened if _ERROR_LINE.search(line))
    shown = []
    for line in islice(errors, _MAX_ERRORS):
        budget -= len(line.encode()) + 1
        if budget <= 0:
            break
        shown.append(line)
    if not shown:
        return ""
    if omitted := len(errors) - len(shown):
        shown.append(f"[and {omitted:,} more]")
    return "Errors and failing cases:\n" + "\n".join(shown) + "\n\nOutput:\n"
