"""Changing a file's text without disturbing its bytes.

A model sees no carriage returns, no byte order mark, and U+FFFD for each byte that is not UTF-8. It edits that
view. `restore` then puts the hidden bytes back wherever the text around them has stayed.

Showing part of a file within a budget.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from autodev.core.errors import ToolError
from autodev.core.text import join_limited, pluralize

_BOM = "\ufeff"
_UNDECODED = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_MOST_MATCHES = 1000
_MOST_LINE_PAIRS = 4_000_000  # matching lines up takes quadratic time at worst
_PLACEHOLDER = re.compile(
    r"^[ \t]*(#|//|/\*|<!--|--|;|\.\.\.|…)(?=.*(\.\.\.|…|\brest of\b|\bremains?\b))"
    r".*\b(rest|unchanged|remaining|existing|same|omitted|as before)\b.*$",
    re.IGNORECASE | re.MULTILINE,
)


def view(raw: str) -> str:
    return _UNDECODED.sub("\ufffd", raw.removeprefix(_BOM).replace("\r\n", "\n"))


def split_lines(text: str) -> list[str]:
    """Only at line feeds, as editors and git count them. `str.splitlines` also splits at form feeds."""
    return _LINE.findall(text)


def restore(raw: str, edited: str) -> str:
    """The new content of a file that held `raw`, given an edited view of it."""
    bom = _BOM if raw.startswith(_BOM) else ""
    edited = edited.removeprefix(bom)
    if view(raw) == raw.removeprefix(bom):
        return bom + edited
    originals, old, new = split_lines(raw.removeprefix(bom)), split_lines(view(raw)), split_lines(edited)
    lines = [bom]
    for start, end, replacements in _line_up(old, new):
        for offset, line in enumerate(replacements):
            counterpart = min(start + offset, max(end - 1, start), len(originals) - 1)
            # A last line may have no ending to go by.
            model = originals[counterpart] if originals[counterpart].endswith("\n") else originals[counterpart - 1]
            if counterpart < end:
                line = _restore_bytes(originals[counterpart], line)
            lines.append(re.sub(r"(?<!\r)\n\Z", "\r\n", line) if model.endswith("\r\n") else line)
    return "".join(lines)


def _line_up(old: list[str], new: list[str]) -> list[tuple[int, int, list[str]]]:
    """`new` in pieces, each with the range of `old` that it stands for."""
    head, tail = _common_ends(old, new)
    old_middle, new_middle = old[head : len(old) - tail], new[head : len(new) - tail]
    middle = [(head, len(old) - tail, new_middle)]
    if len(old_middle) * len(new_middle) <= _MOST_LINE_PAIRS:
        opcodes = SequenceMatcher(None, old_middle, new_middle).get_opcodes()
        middle = [(head + i, head + j, new_middle[k:m]) for _, i, j, k, m in opcodes]
    return [(0, head, new[:head]), *middle, (len(old) - tail, len(old), new[len(new) - tail :])]


def _common_ends(old: Sequence[str], new: Sequence[str]) -> tuple[int, int]:
    """How many items the two share at their start, and how many more at their end."""
    shorter = min(len(old), len(new))
    head = next((n for n in range(shorter) if old[n] != new[n]), shorter)
    return head, next((n for n in range(shorter - head) if old[-1 - n] != new[-1 - n]), shorter - head)


def _restore_bytes(original: str, line: str) -> str:
    if line == view(original):
        return original
    undecoded = _UNDECODED.findall(original)
    if not undecoded:
        return line
    shown = _UNDECODED.sub("\ufffd", original)
    if line.count("\ufffd") == shown.count("\ufffd") == len(undecoded):
        return re.sub("\ufffd", lambda _: undecoded.pop(0), line)
    original, shown, body = original.rstrip("\r\n"), shown.rstrip("\r\n"), line.rstrip("\r\n")
    head, tail = _common_ends(shown, body)
    return original[:head] + body[head : len(body) - tail] + original[len(original) - tail :] + line[len(body) :]


def replace_once(raw: str, old: str, new: str, path: str, name: str = "old_str") -> tuple[str, int]:
    """The new content, and the line where the change starts. `name` is what the tool calls `old`."""
    if not old:
        raise ToolError(f"{name} is empty. Give the exact text to replace, or use insert.")
    if old == new:
        raise ToolError(f"{name} and its replacement are the same, so there is nothing to change.")
    # Text that spells out its carriage returns is taken at its word.
    literal = "\r" in old and old in raw
    text, old, new = (raw, old, new) if literal else (view(raw), view(old) or old, new)
    starts = _occurrences(text, old)
    if not starts:
        raise ToolError(f"{name} was not found in {path}. {_nearest(text, old)}")
    if len(starts) > 1:
        count = f"{len(starts):,}{' or more' * (len(starts) == _MOST_MATCHES)}"
        lines = join_limited(text.count("\n", 0, start) + 1 for start in starts[:20])
        raise ToolError(
            f"{name} matches {count} places in {path} (lines {lines}). Include more of the surrounding lines."
        )
    edited = text[: starts[0]] + new + text[starts[0] + len(old) :]
    return edited if literal else restore(raw, edited), text.count("\n", 0, starts[0]) + 1


def replace_lines(raw: str, start: int, end: int, text: str) -> str:
    """Put `text` in place of the lines from `start` up to `end`, counted from 0. The file's own ending stays."""
    shown = view(raw)
    unterminated = bool(shown) and not shown.endswith("\n")
    lines = split_lines(shown + "\n" * unterminated)
    lines[start:end] = [text if not text or text.endswith("\n") else text + "\n"]
    edited = "".join(lines)
    return restore(raw, edited.removesuffix("\n") if unterminated else edited)


def refuse_abridgement(raw: str, text: str, path: str) -> None:
    """A model that is asked for a whole file sometimes writes a comment in place of most of it."""
    old_lines, new_lines = len(split_lines(raw)), len(split_lines(text))
    for placeholder in _PLACEHOLDER.finditer(text) if new_lines < old_lines else ():
        if placeholder[0].strip() not in raw:
            raise ToolError(
                f'Nothing was written: "{placeholder[0].strip()}" stands in for text that would be lost, as {path} has '
                f"{pluralize(old_lines, 'line')} and yours has {new_lines}. Give all of it, or replace only a part."
            )


def _occurrences(text: str, part: str) -> list[int]:
    """Overlapping ones too."""
    starts: list[int] = []
    while len(starts) < _MOST_MATCHES and (start := text.find(part, starts[-1] + 1 if starts else 0)) >= 0:
        starts.append(start)
    return starts


def _nearest(text: str, part: str) -> str:
    lines, wanted = split_lines(text), split_lines(part.strip("\n"))
    words = [set(re.findall(r"\w+|\S", line[:500])) for line in wanted]
    anchor = max(range(len(words)), key=lambda index: len(words[index]), default=None)
    if anchor is None or not lines:
        return "View the file, and copy the text exactly."

    def likeness(number: int, index: int) -> float:
        found = set(re.findall(r"\w+|\S", lines[number][:500])) if 0 <= number < len(lines) else set()
        return len(found & words[index]) / (len(found | words[index]) or 1)

    candidates = sorted(range(len(lines)), key=lambda number: -likeness(number, anchor))[:20]
    best = max(candidates, key=lambda number: sum(likeness(number - anchor + i, i) for i in range(len(words))))
    if not likeness(best, anchor):
        return "Nothing in it is close. View the file, and copy the text exactly."
    start = max(best - anchor, 0)
    closest = lines[start : start + len(wanted)]
    spacing = "".join(part.split()) in "".join("".join(closest).split())
    hint = "It differs only in tabs, spaces or line breaks" if spacing else "Copy the text exactly"
    quoted = "".join(line if len(line) <= 300 else line[:300] + " [...]\n" for line in closest[:30]).rstrip("\n")
    return f"The nearest text starts at line {start + 1}. {hint}:\n{quoted}"


def check_range(first: int, last: int, total: int) -> None:
    if not 1 <= first <= min(last, total):
        raise ToolError(f"Lines {first} to {last} are not a range of this file, which has {pluralize(total, 'line')}.")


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
