"""Printing text that came from users, models and repositories, so that it cannot control the terminal."""

import errno
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import click

from autodev.core.errors import AutoDevError, is_full_disk
from autodev.core.escaping import QUOTE_MARGIN, one_line, terminal_text
from autodev.core.text import truncate_end

_COLOUR_CODE = re.compile(r"\x1b\[[\d;]*m")
_CLIPPED_LENGTH = 160
_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


class OutputError(AutoDevError):
    """Standard output cannot be written, so whoever reads it gets only a part."""

    def __init__(self, cause: OSError) -> None:
        if is_full_disk(cause):
            problem = "The disk is full where standard output goes. Free some space there, or send it elsewhere."
        else:
            problem = f"Standard output cannot be written: {cause.strerror}. Send it elsewhere."
        super().__init__(f"{problem} No work is lost: `autodev runs` lists the runs.")


class Line(NamedTuple):
    """A line to print, and how it should look. If the text holds more lines, they are printed as quoted."""

    text: str
    style: str = ""  # a colour, "bold" or "dim"
    clip: bool = False  # whether a long text is cut short, and not wrapped


def quoted(text: str, style: str = "", clip: bool = False) -> Line:
    """Make a line of words that are a model's or a program's, with a margin that marks them as such."""
    return Line(QUOTE_MARGIN + text, style, clip)


def labelled(label: str, text: str, style: str = "") -> Line:
    """Make one row of the evidence under a verdict. A row that continues the one above has an empty label."""
    return Line(f"  {label:9} {one_line(text)}", style)


def without_colour(output: str) -> str:
    """Return a program's output without its colour codes, and with Unix line ends."""
    return _COLOUR_CODE.sub("", output).replace("\r\n", "\n")


def emit(text: str | bytes, err: bool = False) -> None:
    """Write a line of text, or exact bytes, without escaping. With `err`, write to standard error.

    A pipe or a terminal that has closed is ignored, so that it changes neither the run nor its exit code. So is any
    failure of standard error, which holds no result.
    """
    try:
        click.echo(text, err=err, nl=isinstance(text, str))
    except OSError as error:
        discard_output(err)
        if err or error.errno in (errno.EPIPE, errno.EIO):
            return
        raise OutputError(error) from None


def discard_output(err: bool = False) -> None:
    """Stop writing to a stream that has failed. Its buffer would fail again at the exit, and change the exit code."""
    with open(os.devnull, "wb") as devnull:
        os.dup2(devnull.fileno(), 2 if err else 1)


def print_lines(lines: Iterable[Line], err: bool = False) -> None:
    """Print each line in its style, with control characters spelt out."""
    for line in lines:
        text = truncate_end(line.text, _CLIPPED_LENGTH) if line.clip else line.text
        emit(_apply_style(terminal_text(text), line.style), err)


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
