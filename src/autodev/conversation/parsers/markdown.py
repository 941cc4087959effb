"""Splitting a reply's text into lines and fenced blocks."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autodev.tools.text_edits import split_lines

FENCE = re.compile(r" {0,3}(?P<ticks>`{3,})(?P<label>[^`]*)")


class Block(NamedTuple):
    """A fenced block of Markdown."""

    label: str  # such as "python"
    text: str
    closed: bool
    ticks: int  # the length of its opening fence

    def __str__(self) -> str:
        return f"```{self.label}\n{self.text}```"


def split_blocks(text: str) -> list[str | Block]:
    """Return the fenced blocks, and the lines outside them that are not blank, in order."""
    parts: list[str | Block] = []
    lines = iter(split_lines(text.replace("\r\n", "\n")))
    for line in lines:
        if opening := FENCE.fullmatch(line.rstrip()):
            parts.append(_read_block(opening, lines))
        elif line.strip():
            parts.append(line.strip())
    return parts


def _read_block(opening: re.Match[str], lines: Iterator[str]) -> Block:
    """Take lines up to the fence that closes `opening`."""
    indent = opening.string[: opening.start("ticks")]  # as under an item of a list
    ticks = len(opening["ticks"])
    content = []
    depth = 1
    for line in lines:
        fence = FENCE.fullmatch(line.rstrip())
        if fence and len(fence["ticks"]) >= ticks:
            # A labelled fence can only open a block, as in a Markdown file with examples.
            depth += 1 if fence["label"] else -1
            if depth == 0:
                break
        content.append(line.removeprefix(indent))
    return Block(opening["label"].strip(), "".join(content), closed=depth == 0, ticks=ticks)


def may_end_early(block: Block, following: Iterable[str | Block]) -> bool:
    """Whether a block that holds a Markdown file may have been closed by a fence that was part of the file."""
    next_block = next((part for part in following if isinstance(part, Block)), None)
    return next_block is not None and not next_block.label and next_block.ticks >= block.ticks
