"""The parser for models without tool calls: a command starts a line, and its content follows in a fenced block."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from autodev.conversation.parsers.markdown import FENCE, Block, may_end_early, split_blocks
from autodev.conversation.parsers.native import CUT_OFF, ParsedReply
from autodev.conversation.parsers.text_arguments import continues_a_sentence, count_blocks, read_command, usage
from autodev.conversation.toolset import Command, InvalidCommand, Toolset
from autodev.core.messages import Reply, ToolSpec
from autodev.core.text import join_limited
from autodev.tools.base import ToolDefinition

_SHELL_LABELS = ("bash", "sh", "shell")
_NOT_CODE_LABELS = ("console", "text", *_SHELL_LABELS)
_COMMAND_PREFIX = re.compile(r"(\*\*)?(command|action|next)(\*\*)?:(\*\*)?\s+|\$ ", re.IGNORECASE)
_EMPHASIZED = re.compile(r"(?:\*\*`|`|\*\*)([^`]+?):?(?:`\*\*|`|\*\*)[.:]?")
_LIST_MARKER = re.compile(r"([-*]|\d+[.)]|#{1,6})\s+")
_REASONING = re.compile(r"\A\s*<(think(?:ing)?)>.*?(</\1>|\Z)", re.DOTALL)
_MARKDOWN_FILE = re.compile(r"\.(md|mdx|markdown)\b")
_MAX_LINES_BEFORE_BLOCK = 2
_MAX_NESTING = 3  # of fences around commands; each level reads all that is within it again
_NESTED_FENCE = "Nothing ran from here on, as the file's end is not clear. Use: four backticks around a Markdown file."

# What a reply consists of: commands, and the blocks and lines of prose that belong to none.
Item = Command | InvalidCommand | Block | str


class _CommandLine(NamedTuple):
    """A line that starts with the name of a tool."""

    tool: ToolDefinition
    after_name: str


class TextParser:
    """Finds the commands that a model has written in the text of its reply."""

    specs: tuple[ToolSpec, ...] = ()

    def __init__(self, toolset: Toolset) -> None:
        self._toolset = toolset

    def manual(self) -> str:
        """List the agent's commands for its system prompt, each with its form and its description."""
        lines = []
        for tool in self._toolset.tools.values():
            line = f"{usage(tool)}: {' '.join(tool.description.split())}"
            if tool.git_operation:
                line += f" {tool.git_operation.upper()} is one of: {join_limited(self._toolset.git)}."
            lines.append(line)
        return "\n".join(lines)

    def parse(self, reply: Reply) -> ParsedReply:
        items = list(self._scan(split_blocks(_REASONING.sub("", reply.text))))
        prose = "\n".join(str(item) for item in items if isinstance(item, Block | str))
        if reply.ending == "cut_off":
            return ParsedReply(prose, [*_commands_among(items[:-1]), InvalidCommand(None, CUT_OFF)])

        commands = _commands_among(items)
        loose_blocks = [item for item in items if isinstance(item, Block)]
        if commands:
            only_tests = {command.tool.name for command in commands if isinstance(command, Command)} == {"test"}
            if only_tests and (warning := self._warn_of_unsaved_code(loose_blocks)):
                commands.insert(0, warning)
            return ParsedReply(prose, commands)
        if script := self._as_shell_script(loose_blocks):
            return ParsedReply(prose, [script])
        # An agent with no command that ends its turn ends it by giving no command.
        if prose and not any(tool.ends_turn for tool in self._toolset.tools.values()):
            return ParsedReply(prose, [])
        return ParsedReply(prose, [self._warn_of_unsaved_code(loose_blocks) or self._not_a_command()])

    def _scan(self, parts: list[str | Block], depth: int = 0) -> Iterator[Item]:
        """Go through lines and blocks, joining each command's line with the blocks that belong to it."""
        position = 0
        previous_line = ""  # if it was prose
        while position < len(parts):
            part = parts[position]
            position += 1
            if isinstance(part, Block):
                previous_line = ""
                yield from self._scan_block(part, depth)
                continue

            plain_line = self._command_line(part)
            line = plain_line or self._command_line_in_list(part)
            blocks, lines_between = self._blocks_of(line, parts, position) if line else ([], [])
            # "1. write a.py" or "Write a.py" may be only a plan, unless its content comes with it.
            if not line or not (plain_line or blocks) or continues_a_sentence(previous_line, *line):
                previous_line = part
                yield part
                continue

            previous_line = ""
            position += len(blocks) + len(lines_between)
            following = (parts[index] for index in range(position, len(parts)))
            if blocks and _MARKDOWN_FILE.search(line.after_name) and may_end_early(blocks[-1], following):
                yield InvalidCommand(None, _NESTED_FENCE)
                return
            yield from lines_between
            yield read_command(self._toolset, line.tool, line.after_name, blocks) or part

    def _blocks_of(self, line: _CommandLine, parts: list[str | Block], start: int) -> tuple[list[Block], list[str]]:
        """Return a command's blocks from `start` on, and any lines such as "Here it is:" that come before them."""
        # Only content may be introduced by words. A block further down is not the message of a bare `stop`.
        max_lines = _MAX_LINES_BEFORE_BLOCK if line.tool.text_form.blocks else 0
        wanted = count_blocks(line.tool, line.after_name)
        blocks: list[Block] = []
        lines_between: list[str] = []
        pending: list[str] = []
        for index in range(start, len(parts)):
            part = parts[index]
            if len(blocks) == wanted:
                break
            if isinstance(part, Block):
                blocks.append(part)
                lines_between += pending
                pending = []
            elif len(pending) < max_lines and not self._command_line(part):
                pending.append(part)
            else:
                break
        return blocks, lines_between

    def _scan_block(self, block: Block, depth: int) -> Iterator[Item]:
        """Look inside a block, as models also fence their commands, or put a command and its content in one fence."""
        tools = self._toolset.tools
        first, _, rest = block.text.lstrip().partition("\n")
        line = self._command_line(first)
        is_script = "bash" in tools and block.label in _SHELL_LABELS
        if not line or (is_script and line.tool.name not in tools):
            yield block
        elif len(line.tool.text_form.blocks) == 1 and rest.strip() and not FENCE.match(rest):
            last_line = rest.rstrip().rpartition("\n")[2]
            if last_line in tools:
                problem = "one block holds both content and commands."
                yield self._toolset.refuse(None, line.tool, problem, f"Use: {usage(line.tool)}.")
            else:
                yield read_command(self._toolset, line.tool, line.after_name, [block._replace(text=rest)]) or block
        elif block.label in ("", *_NOT_CODE_LABELS) and depth < _MAX_NESTING:
            yield from self._scan(split_blocks(block.text), depth + 1)
        else:
            yield block

    def _command_line(self, line: str) -> _CommandLine | None:
        """Read a line that starts with a tool's name, perhaps after "Command:" or "$", or in bold or backticks."""
        line = line.strip()
        if prefix := _COMMAND_PREFIX.match(line):
            line = line[prefix.end() :]
        if emphasized := _EMPHASIZED.fullmatch(line):
            line = emphasized[1]
        name, *rest = line.split(maxsplit=1) or [""]
        # Alone on its line, "Stop." is clear. With more words, only the exact name is.
        tool = self._toolset.find(name.removesuffix(":") if rest else name.lower().rstrip(".:"))
        if not tool:
            return None
        after_name = "".join(rest)
        return _CommandLine(tool, after_name.removesuffix(":") if tool.text_form.blocks else after_name)

    def _command_line_in_list(self, line: str) -> _CommandLine | None:
        """Read a short command that takes content, where it is a list's item or a heading, or has a capital."""
        if marker := _LIST_MARKER.match(line):
            line = line[marker.end() :]
        found = self._command_line(line[:1].lower() + line[1:])
        if found and found.tool.text_form.blocks and len(found.after_name.split()) <= 2:
            return found
        return None

    def _as_shell_script(self, blocks: list[Block]) -> Command | InvalidCommand | None:
        """Take a reply's only block for a `bash` command, if it is labelled as shell and the agent has `bash`."""
        bash = self._toolset.tools.get("bash")
        if bash and len(blocks) == 1 and blocks[0].label in _SHELL_LABELS:
            return read_command(self._toolset, bash, "", blocks)
        return None

    def _warn_of_unsaved_code(self, blocks: list[Block]) -> InvalidCommand | None:
        """Tell a model that gave code without `write` that its code is in no file."""
        write = self._toolset.tools.get("write")
        if write and any(block.label not in _NOT_CODE_LABELS for block in blocks):
            return InvalidCommand(None, f"Nothing was saved, as the code came with no command. Use: {usage(write)}.")
        return None

    def _not_a_command(self) -> InvalidCommand:
        usages = ", ".join(map(usage, self._toolset.tools.values()))
        return InvalidCommand(
            None, f"That is not a command. Reply with one of: {usages}. Put an argument that has spaces in quotes."
        )


def _commands_among(items: list[Item]) -> list[Command | InvalidCommand]:
    return [item for item in items if isinstance(item, Command | InvalidCommand)]
