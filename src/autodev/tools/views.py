"""Showing part of a file within a budget."""

from autodev.core.errors import ToolError
from autodev.core.text import counted
from autodev.tools.edits import split_lines, view


def check_range(first: int, last: int, total: int) -> None:
    if not 1 <= first <= min(last, total):
        raise ToolError(f"Lines {first} to {last} are not a range of this file, which has {counted(total, 'line')}.")


def show(raw: str, most: int, first: int = 1, last: int | None = None, numbered: bool = True) -> str:
    lines = split_lines(view(raw))
    if not lines:
        return "[The file is empty.]"
    last = len(lines) if last is None else last
    check_range(first, last, len(lines))
    shown: list[str] = []
    for number, line in enumerate(lines[first - 1 : last], first):
        entry = (f"{number:6}\t" if numbered else "") + line.removesuffix("\n")
        if len(entry) > most:
            if not shown:
                return f"{entry[:most]}\n[Cut: line {number} of {len(lines):,} has {len(line):,} characters.]"
            shown.append(f"[Cut before line {number} of {len(lines):,}. Ask for a range of lines to see more.]")
            break
        shown.append(entry)
        most -= len(entry) + 1
    return "\n".join(shown)
