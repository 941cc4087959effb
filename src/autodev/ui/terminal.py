"""Printing text that came from users, models and repositories, so that it stays text."""

import errno
import os
import re
import sys
from collections.abc import Iterable
from typing import NamedTuple

import click

# Control characters, those that reorder a line, and the surrogates that stand for undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CLIPPED_LENGTH = 160


class Line(NamedTuple):
    text: str
    style: str = ""  # a colour, "bold" or "dim"
    clip: bool = False


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def emit(text: str | bytes, err: bool = False) -> None:
    """A reader or a terminal that has gone away changes neither the run nor its exit code."""
    try:
        click.echo(text, err=err, nl=isinstance(text, str))
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2 if err else 1)


def print_lines(lines: Iterable[Line], err: bool = False) -> None:
    for text, style, clip in lines:
        if clip and len(text) > _CLIPPED_LENGTH:
            text = text[: _CLIPPED_LENGTH - 3] + "..."
        text = printable(text)
        if style and not os.environ.get("NO_COLOR"):
            emphasis = style in ("bold", "dim")
            text = click.style(
                text, None if emphasis else style, bold=style == "bold" or None, dim=style == "dim" or None
            )
        emit(text, err)


def print_error(message: str) -> None:
    print_lines([Line(f"Error: {message}", "red")], err=True)


def print_patch(patch: bytes) -> None:
    """Exact bytes for a pipe or a file, and safe coloured text for a person."""
    if not sys.stdout.isatty():
        emit(patch)
        return
    styles = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}
    lines = patch.decode(errors="replace").split("\n")[:-1]
    print_lines(Line(line.removesuffix("\r"), styles.get(line[:1], "")) for line in lines)
