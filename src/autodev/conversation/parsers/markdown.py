"""A reply's text as lines and fenced blocks."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from autodev.tools.text_edits import split_lines

FENCE = re.compile(r" {0,3}(`{3,})([^`]*)")


class Block(NamedTuple):
    label: str
    text: str
    closed: bool
    ticks: int

    def __str__(self) -> str:
        return f"```{self.label}\n{self.text}```"


def may_end_early(block: Block, following: Iterable[str | Block]) -> bool:
    """For a block of Markdown: a fence of its own may have closed it, and then what follows is still its text."""
    after = next((piece for piece in following if isinstance(piece, Block)), None)
    return after is not None and not after.label and after.ticks >= block.ticks


def pieces(text: str) -> Iterator[str | Block]:
    """The lines outside fences that are not blank, and the fenced blocks."""
    lines = iter(split_lines(text.replace("\r\n", "\n")))
    for line in lines:
        if not (opening := FENCE.fullmatch(line.rstrip())):
            yield from filter(None, [line.strip()])
            continue
        content, depth = [], 1
        indent = line[: opening.start(1)]  # as under an item of a list
        for inner in lines:
            fence = FENCE.fullmatch(inner.rstrip())
            if fence and len(fence[1]) >= len(opening[1]):
                # A labelled fence can only open a block, as in a Markdown file with examples.
                depth += 1 if fence[2] else -1
                if not depth:
                    break
            content.append(inner.removeprefix(indent))
        yield Block(opening[2].strip(), "".join(content), closed=not depth, ticks=len(opening[1]))
