"""Printing text that came from users, models and repositories, so that it stays text."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

# Control characters, those that reorder a line, and the surrogates that stand for undecodable bytes.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_CLIPPED_LENGTH = 160


class Line(NamedTuple):
    text: str
    style: str = ""  # a colour, "bold" or "dim"
    clip: bool = False


def escape_controls(text: str) -> str:
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_colour(output: str) -> str:
    return _COLOUR_CODE.sub("", output).replace("\r\n", "\n")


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
        text = escape_controls(text)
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
    if sys.stdout.isatty():
        print_lines(patch_lines(patch))
    else:
        emit(patch)


def patch_lines(patch: bytes) -> Iterator[Line]:
    in_header = False
    for line in patch.decode(errors="replace").split("\n")[:-1]:
        in_header = line.startswith("diff ") or (in_header and not line.startswith("@@"))
        style = "bold" if in_header else {"+": "green", "-": "red", "@": "cyan"}.get(line[:1], "")
        yield Line(line.removesuffix("\r"), style)
