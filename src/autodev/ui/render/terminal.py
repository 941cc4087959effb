"""Printing text that came from users, models and repositories, so that it cannot control the terminal."""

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
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class Line(NamedTuple):
    """A piece of text to print, and how it should look."""

    text: str
    style: str = ""  # a colour, "bold" or "dim"
    clip: bool = False  # whether a long text is cut short, and not wrapped


def escape_controls(text: str) -> str:
    r"""Spell out control characters, so that an escape character shows as `\x1b`. Tabs and newlines stay."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def without_colour(output: str) -> str:
    """Return a program's output without its colour codes, and with Unix line ends."""
    return _COLOUR_CODE.sub("", output).replace("\r\n", "\n")


def truncate_end(text: str, limit: int) -> str:
    """Cut a text to `limit` characters, of which the last three are dots if any were left out."""
    if len(text) <= limit:
        return text
    return text[: limit - 3] + "..."


def emit(text: str | bytes, err: bool = False) -> None:
    """Write a line of text, or exact bytes, without escaping. With `err`, write to standard error.

    A pipe or a terminal that has closed is ignored, so that it changes neither the run nor its exit code.
    """
    try:
        click.echo(text, err=err, nl=isinstance(text, str))
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            raise
        with open(os.devnull, "wb") as devnull:
            os.dup2(devnull.fileno(), 2 if err else 1)


def print_lines(lines: Iterable[Line], err: bool = False) -> None:
    """Print each line in its style, with control characters spelt out."""
    for line in lines:
        text = truncate_end(line.text, _CLIPPED_LENGTH) if line.clip else line.text
        emit(_apply_style(escape_controls(text), line.style), err)


def print_line(text: str, style: str = "", err: bool = False) -> None:
    print_lines([Line(text, style)], err)


def print_error(message: str) -> None:
    print_line(f"Error: {message}", "red", err=True)


def print_patch(patch: bytes) -> None:
    """Print the exact bytes to a pipe or a file, and safe coloured text to a terminal."""
    if sys.stdout.isatty():
        print_lines(patch_lines(patch))
    else:
        emit(patch)


def patch_lines(patch: bytes) -> Iterator[Line]:
    """Colour a patch. The header of each file is bold."""
    in_header = False
    for line in patch.decode(errors="replace").split("\n")[:-1]:
        if line.startswith("diff "):
            in_header = True
        elif line.startswith("@@"):
            in_header = False
        style = "bold" if in_header else _DIFF_COLOURS.get(line[:1], "")
        yield Line(line.removesuffix("\r"), style)


def _apply_style(text: str, style: str) -> str:
    if not style or os.environ.get("NO_COLOR"):
        return text
    if style == "bold":
        return click.style(text, bold=True)
    if style == "dim":
        return click.style(text, dim=True)
    return click.style(text, fg=style)
