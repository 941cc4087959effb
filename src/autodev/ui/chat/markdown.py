"""Rendering a model's Markdown for the terminal, block by block as it arrives.

The model's text stays text. Nothing in it can become an escape code, and nothing that it wrote is hidden: a link shows
its target, and HTML, images, entities and reference links show as they were typed.
"""

import os
from dataclasses import dataclass
from io import StringIO
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.syntax import Syntax
from rich.table import Table
from rich.theme import Theme

from autodev.core.escaping import QUOTE_MARGIN, escape_controls, one_line

_MIN_WIDTH = 8
_MAX_LINES_IN_BLOCK = 400  # a block is parsed again with each of its lines
_DISABLED_RULES = ("html_block", "html_inline", "image", "reference", "entity")
_STYLES = {"markdown.code": "cyan"}  # rich's default has a black background


@dataclass(frozen=True)
class RenderedLine:
    """A line that is ready for the terminal. Its only escape codes are the renderer's, for colour and emphasis."""

    text: str


class _LeftHeading(Heading):
    """A heading at the left margin, where rich would centre it."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.stylize("bold")
        yield self.text


class _PlainCodeBlock(CodeBlock):
    """A block of code in the terminal's own colours, with no background."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Syntax(str(self.text).rstrip(), self.lexer_name, theme="ansi_dark", word_wrap=True, padding=(0, 0, 0, 2))


class _FoldingTable(TableElement):
    """A table that wraps a long word, where rich would cut it short."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _ReplyMarkdown(Markdown):
    """rich's Markdown, with the elements above."""

    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _LeftHeading,
        "fence": _PlainCodeBlock,
        "code_block": _PlainCodeBlock,
        "table_open": _FoldingTable,
    }


class ReplyRenderer:
    """Takes one reply in pieces, and gives out the lines of each block once that block is complete."""

    def __init__(self) -> None:
        self.pending = ""  # the text that has arrived and has not been given out
        self._parser = MarkdownIt().enable(["strikethrough", "table"]).disable(_DISABLED_RULES)
        self._has_output = False

    def add(self, fragment: str, width: int) -> list[RenderedLine]:
        """Take the next piece of the reply, and return the lines of the blocks that it completes."""
        self.pending += fragment
        if "\n" not in fragment:
            return []
        *lines, rest = self.pending.replace("\r\n", "\n").split("\n")
        if len(lines) > _MAX_LINES_IN_BLOCK:
            return []  # the rest is rendered at the end
        tokens = self._parse("\n".join(lines))
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(starts) < 2:
            return []
        self.pending = "\n".join([*lines[starts[-1] :], rest])
        return self._render("\n".join(lines[: starts[-1]]), width)

    def finish(self, width: int) -> list[RenderedLine]:
        """Return the lines of all that is left, and get ready for another reply."""
        lines = self._render(self.pending.replace("\r\n", "\n"), width) if self.pending.strip() else []
        self.pending = ""
        self._has_output = False
        return lines

    def _parse(self, text: str) -> list[Token]:
        tokens = self._parser.parse(escape_controls(text))
        for token in tokens:
            for child in token.children or ():
                if child.type == "softbreak":
                    child.type = "hardbreak"  # a model means its line breaks
        return tokens

    def _render(self, text: str, width: int) -> list[RenderedLine]:
        markdown = _ReplyMarkdown("", hyperlinks=False)
        markdown.parsed = self._parse(text)
        width = max(width - len(QUOTE_MARGIN) - 1, _MIN_WIDTH)
        console = Console(file=StringIO(), width=width, theme=Theme(_STYLES))
        lines = [_with_escape_codes(segments) for segments in console.render_lines(markdown, pad=False)]
        while lines and not lines[0]:
            del lines[0]
        if self._has_output:
            lines.insert(0, "")
        self._has_output = True
        return [RenderedLine((QUOTE_MARGIN + line).rstrip()) for line in lines]


def render_reply(text: str, width: int) -> list[RenderedLine]:
    """Return the lines of a whole reply, for a terminal of `width` columns."""
    renderer = ReplyRenderer()
    renderer.pending = text
    return renderer.finish(width)


def _with_escape_codes(segments: list[Segment]) -> str:
    """Join the parts of a line. They are escaped here, as the parser decodes `%1b` in the text of a link."""
    parts = []
    for segment in segments:
        text = one_line(segment.text)
        if segment.style and text.strip():
            style = segment.style.without_color if os.environ.get("NO_COLOR") else segment.style
            text = style.clear_meta_and_links().render(text, color_system=ColorSystem.STANDARD)
        parts.append(text)
    return "".join(parts).rstrip()
