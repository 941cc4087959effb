"""Arguments that several commands share, in each form that models give them."""

import re
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from autodev.core.errors import ToolError

_RANGE = re.compile(r"(\d{1,9})(?:\s*[-:,]\s*(\d{1,9}))?")


def _as_range(value: Any) -> Any:
    parts = value if isinstance(value, list) else [value]
    text = None if value in (None, "") else "-".join(map(str, parts))
    if text is not None and not _RANGE.fullmatch(text):
        raise ValueError(f'"{text[:50]}" is not a line or a range such as 3-7. Put a path that has spaces in quotes')
    return text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it cannot hold a NUL character")
    return text


Words = Annotated[str, AfterValidator(_without_nul)]
Lines = Annotated[str | None, BeforeValidator(_as_range), Field(description="A line, or a range such as 3-7")]
Args = Annotated[
    Words,
    BeforeValidator(lambda value: shlex.join(map(str, value)) if isinstance(value, list) else value),
    Field(description="As on a command line"),
]


def first_and_last(lines: str) -> tuple[int, int]:
    match = _RANGE.fullmatch(lines)
    assert match
    return int(match[1]), int(match[2] or match[1])


def split_args(args: str) -> list[str]:
    """No shell sees them, so `;`, `|` and `$` are plain text."""
    try:
        return shlex.split(args)
    except ValueError as error:
        raise ToolError(f"Nothing ran, as the arguments cannot be read: {error}. Check the quotes.") from None
