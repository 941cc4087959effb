"""The text protocol, for models without tool calls: a command starts a line, and its content follows in a fence."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autodev.conversation.parser import CUT_OFF, Command, Parsed, Refusal, bind
from autodev.core.messages import Reply, ToolSpec
from autodev.tools.edits import split_lines
from autodev.tools.tool import Tool

_FENCE = re.compile(r" {0,3}(`{3,})([^`]*)")
_SHELL_LABELS = ("", "bash", "sh", "shell", "console", "text")


class _Block(NamedTuple):
    label: str
    text: str
    closed: bool


class TextParser:
    specs: tuple[ToolSpec, ...] = ()

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    def manual(self) -> str:
        return "\n".join(f"{_usage(tool)}: {tool.description}" for tool in self._tools.values())

    def parse(self, reply: Reply) -> Parsed:
        found = list(self._scan(list(_pieces(reply.text))))
        prose = "\n".join(item for item in found if isinstance(item, str))
        cut_off = reply.ending == "cut_off"
        commands = [item for item in (found[:-1] if cut_off else found) if not isinstance(item, str)]
        if cut_off:
            commands.append(Refusal(None, CUT_OFF))
        elif not commands and "write" in self._tools and "```" in prose:
            commands.append(Refusal(None, "Nothing was saved. To save code, put the line `write PATH` above it."))
        elif not commands:
            usages = ", ".join(map(_usage, self._tools.values()))
            commands.append(Refusal(None, f"That is not a command. Reply with one of: {usages}."))
        return Parsed(prose, commands)

    def _scan(self, pieces: list[str | _Block]) -> Iterator[Command | Refusal | str]:
        """Commands, and the prose between them."""
        position = 0
        while position < len(pieces):
            piece, following = pieces[position], next(iter(pieces[position + 1 : position + 2]), None)
            position += 1
            if isinstance(piece, _Block):
                yield from self._fenced(piece)
            elif (tool := self._tool_of(piece)) and tool.block and isinstance(following, _Block):
                position += 1
                yield _command(tool, piece, following)
            else:
                yield _command(tool, piece, None) if tool else piece

    def _fenced(self, block: _Block) -> Iterator[Command | Refusal | str]:
        """Models also fence their commands, and put a command and its content in one fence."""
        first, _, rest = block.text.lstrip().partition("\n")
        tool = self._tool_of(first)
        if tool and tool.block and rest.strip() and not _FENCE.match(rest):
            yield _command(tool, first, block._replace(text=rest))
        elif tool and block.label in _SHELL_LABELS:
            yield from self._scan(list(_pieces(block.text)))
        else:
            yield f"```{block.label}\n{block.text}```"

    def _tool_of(self, line: str) -> Tool | None:
        name, *rest = _bare(line).split() or [""]
        # Alone on its line, "Stop." is clear. With more words, only the exact name is.
        return self._tools.get(name if rest else name.lower().rstrip("."))


def _bare(line: str) -> str:
    return line.strip().removeprefix("$ ").removesuffix(":").strip("`").removesuffix(":")


def _pieces(text: str) -> Iterator[str | _Block]:
    """The lines outside fences that are not blank, and the fenced blocks."""
    lines = iter(split_lines(text.replace("\r\n", "\n")))
    for line in lines:
        if not (opening := _FENCE.fullmatch(line.rstrip())):
            yield from filter(None, [line.strip()])
            continue
        content, depth = [], 1
        for inner in lines:
            fence = _FENCE.fullmatch(inner.rstrip())
            if fence and len(fence[1]) >= len(opening[1]):
                # A labelled fence can only open a block, as in a Markdown file with examples.
                depth += 1 if fence[2] else -1
                if not depth:
                    break
            content.append(inner)
        yield _Block(opening[2].strip(), "".join(content), closed=not depth)


def _inline(tool: Tool) -> list[str]:
    return [name for name in tool.arguments.model_fields if name != tool.block]


def _usage(tool: Tool) -> str:
    fields = tool.arguments.model_fields
    words = [tool.name, *(name.upper() for name in _inline(tool) if fields[name].is_required())]
    return " ".join(words) + (f" (then the {tool.block} in a ``` block)" if tool.block else "")


def _command(tool: Tool, line: str, block: _Block | None) -> Command | Refusal | str:
    _, *rest = _bare(line).split(maxsplit=1)
    try:
        words = rest if tool.prose else shlex.split("".join(rest))
    except ValueError:
        return line
    names = _inline(tool)
    if len(words) > len(names):
        # A sentence that happens to start with a command's name, unless it comes with content.
        return Refusal(None, f"Nothing ran: too many words after {tool.name}. Use: {_usage(tool)}.") if block else line
    arguments = dict(zip(names, words, strict=False))
    if tool.block and block:
        if not block.closed:
            return Refusal(None, f"Nothing ran, as the block after {tool.name} has no closing ```.")
        arguments[tool.block] = block.text
    fields = tool.arguments.model_fields
    if missing := [name for name, field in fields.items() if field.is_required() and name not in arguments]:
        return Refusal(None, f"Nothing ran: {tool.name} lacks its {missing[0]}. Use: {_usage(tool)}.")
    return bind(None, tool, arguments)
