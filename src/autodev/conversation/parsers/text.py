"""The text protocol, for models without tool calls: a command starts a line, and its content follows in a fence."""

import re
from collections.abc import Iterator
from itertools import takewhile

from autodev.conversation.parsers.markdown import FENCE, Block, may_end_early, pieces
from autodev.conversation.parsers.native import CUT_OFF, Parsed
from autodev.conversation.parsers.text_arguments import Doubt, blocks_wanted, continues_a_sentence, read_command, usage
from autodev.conversation.toolset import Command, InvalidCommand, Toolset
from autodev.core.messages import Reply, ToolSpec
from autodev.core.text import join_limited
from autodev.languages.registry import SOURCE_SUFFIXES
from autodev.tools.base import ToolDefinition

_SHELL_LABELS = ("bash", "sh", "shell")
_PLAIN_LABELS = ("", "console", "text", *_SHELL_LABELS)
_LEAD = re.compile(r"(\*\*)?(command|action|next)(\*\*)?:(\*\*)?\s+|\$ ", re.IGNORECASE)
_LIST_MARK = re.compile(r"([-*]|\d+[.)]|#{1,6})\s+")
_REASONING = re.compile(r"\A\s*<(think(?:ing)?)>.*?(</\1>|\Z)", re.DOTALL)
_MARKDOWN = re.compile(r"\.(md|mdx|markdown)\b")
_INLINE_CODE = re.compile(r"`([^`\n]+)`")
_LINES_BEFORE_A_BLOCK = 2
_MOST_NESTING = 3  # of fences around commands; each level reads all that is within it again
# Where the reply only mentions a command, these are safe to take as meant.
_HARMLESS = ("cat", "ls", "grep", "find", "retrieve", "build", "test", "syntax", "lint")
_SOURCE_FILE = re.compile(rf"(?<![\w./-])[\w./-]{{1,200}}(?:{'|'.join(map(re.escape, SOURCE_SUFFIXES))})\b")
_NESTED_FENCE = "Nothing ran from here on, as the file's end is not clear. Use: four backticks around a Markdown file."
Found = Command | InvalidCommand | Doubt | Block | str


class TextParser:
    specs: tuple[ToolSpec, ...] = ()

    def __init__(self, offer: Toolset, objective: str = "") -> None:
        self._offer = offer
        # Advice names a likely file, as a small model would copy a placeholder.
        self._likely_file = "".join(_SOURCE_FILE.findall(objective.partition("\n")[0])[-1:])
        self._unsaved: list[Block] = []  # the last reply's, which a `write` with no block of its own saves

    def manual(self) -> str:
        def entry(tool: ToolDefinition) -> str:
            operations = f" OPERATION is one of: {join_limited(self._offer.git)}." * (tool.name == "git")
            return f"{usage(tool)}: {' '.join(tool.description.split())}{operations}"

        return "\n".join(map(entry, self._offer.tools.values()))

    def parse(self, reply: Reply) -> Parsed:
        found = list(self._scan(list(pieces(_REASONING.sub("", reply.text)))))
        self._unsaved = []
        parsed = self._interpret(reply, found)
        for command in (command for command in parsed.commands if isinstance(command, Command)):
            if command.tool.name == "write" or (command.tool.name == "cat" and not self._likely_file):
                self._likely_file = command.arguments["path"]
        return parsed

    def _interpret(self, reply: Reply, found: list[Found]) -> Parsed:
        prose = "\n".join(
            f.line if isinstance(f, Doubt) else str(f) for f in found if not isinstance(f, Command | InvalidCommand)
        )
        cut_off = reply.ending == "cut_off"
        commands = [item for item in (found[:-1] if cut_off else found) if isinstance(item, Command | InvalidCommand)]
        if cut_off:
            return Parsed(prose, [*commands, InvalidCommand(None, CUT_OFF)])
        names = {command.tool.name for command in commands if isinstance(command, Command)}
        if names == {"test"} and self._has_unsaved_code(found):
            commands.insert(0, self._offer_to_save(found))
        # An agent with no command to end its turn does so by giving none.
        if commands or (prose and not {"stop", "handoff"} & set(self._offer.tools) and not self._scripts(found)):
            return Parsed(prose, commands)
        return Parsed(prose, [*self._scripts(found)] or [*self._mentioned(found)] or [self._advice(found)])

    def _scan(self, parts: list[str | Block], depth: int = 0) -> Iterator[Found]:
        position, before, has_blocks = 0, "", any(isinstance(part, Block) for part in parts)
        while position < len(parts):
            part, position = parts[position], position + 1
            if isinstance(part, Block):
                before = ""
                yield from self._fenced(part, depth)
                continue
            tool, after_name = self._command_on(part)
            # "1. write a.py" or "Write a.py" may be only a plan, unless its content comes with it.
            if needs_content := not tool:
                line = part[mark.end() :] if (mark := _LIST_MARK.match(part)) else part
                tool, after_name = self._command_on(line[:1].lower() + line[1:])
                tool = tool if tool and tool.blocks and len(after_name.split()) <= 2 else None
            blocks, prose = self._blocks_from(parts, position, tool, after_name) if tool else ([], [])
            if not tool or (needs_content and not blocks) or continues_a_sentence(before, tool, after_name):
                yield (before := part)
                continue
            before, position = "", position + len(blocks) + len(prose)
            following = (parts[later] for later in range(position, len(parts)))
            if blocks and _MARKDOWN.search(after_name) and may_end_early(blocks[-1], following):
                yield InvalidCommand(None, _NESTED_FENCE)
                return
            yield from prose
            if tool.name == "write" and not has_blocks:
                blocks = self._unsaved
            yield read_command(self._offer, tool, after_name, blocks)

    def _blocks_from(
        self, parts: list[str | Block], start: int, tool: ToolDefinition, after_name: str
    ) -> tuple[list[Block], list[str]]:
        """The blocks, and words such as "Here it is:" before them."""
        blocks: list[Block] = []
        prose: list[str] = []
        while len(blocks) < blocks_wanted(tool, after_name):
            position = start + len(blocks) + len(prose)
            ahead = parts[position : position + _LINES_BEFORE_A_BLOCK + 1]
            lines = [str(p) for p in takewhile(lambda p: isinstance(p, str) and not self._command_on(p)[0], ahead)]
            if len(lines) == len(ahead) or not isinstance(block := ahead[len(lines)], Block):
                break
            if lines and not tool.blocks:
                break  # a block further down is not the message of a bare `stop`
            blocks.append(block)
            prose += lines
        return blocks, prose

    def _fenced(self, block: Block, depth: int) -> Iterator[Found]:
        """Models also fence their commands, and put a command and its content in one fence."""
        first, _, rest = block.text.lstrip().partition("\n")
        tool, after_name = self._command_on(first)
        is_script = "bash" in self._offer.tools and block.label in _SHELL_LABELS
        if not tool or (is_script and tool.name not in self._offer.tools):
            yield block
        elif len(tool.blocks) == 1 and rest.strip() and not FENCE.match(rest):
            if rest.rstrip().rpartition("\n")[2] in self._offer.tools:
                yield self._offer.refuse(
                    None, tool, "one block holds both content and commands.", f"Use: {usage(tool)}."
                )
            else:
                yield read_command(self._offer, tool, after_name, [block._replace(text=rest)])
        elif block.label in _PLAIN_LABELS and depth < _MOST_NESTING:
            yield from self._scan(list(pieces(block.text)), depth + 1)
        else:
            yield block

    def _command_on(self, line: str) -> tuple[ToolDefinition | None, str]:
        """The tool that a line starts with, and the rest of the line."""
        line = line.strip()
        line = line[lead.end() :] if (lead := _LEAD.match(line)) else line
        if wrapped := re.fullmatch(r"(\*\*`|`|\*\*)([^`]+?):?(`\*\*|`|\*\*)[.:]?", line):
            line = wrapped[2]
        name, *rest = line.split(maxsplit=1) or [""]
        # Alone on its line, "Stop." is clear. With more words, only the exact name is.
        tool = self._offer.find(name.removesuffix(":") if rest else name.lower().rstrip(".:"))
        after_name = "".join(rest)
        return tool, after_name.removesuffix(":") if tool and tool.blocks else after_name

    def _scripts(self, found: list[Found]) -> list[Command | InvalidCommand]:
        """One block of shell, for an agent that has one."""
        blocks = [item for item in found if isinstance(item, Block)]
        if (bash := self._offer.tools.get("bash")) and len(blocks) == 1 and blocks[0].label in _SHELL_LABELS:
            command = read_command(self._offer, bash, "", blocks)
            return [command.refusal if isinstance(command, Doubt) else command]
        return []

    def _mentioned(self, found: list[Found]) -> list[Command]:
        """As in "Let me look with `cat a.py`."."""
        commands = []
        for line in (item for item in found if isinstance(item, str)):
            mark = _LIST_MARK.match(line)
            for text in _INLINE_CODE.findall(line) or ([line[mark.end() :]] if mark else []):
                tool, after_name = self._command_on(text)
                if tool and isinstance(command := read_command(self._offer, tool, after_name, ()), Command):
                    commands.append(command)
        has_code = any(isinstance(item, Block) for item in found)
        return commands if not has_code and all(command.tool.name in _HARMLESS for command in commands) else []

    def _has_unsaved_code(self, found: list[Found]) -> bool:
        blocks = (item for item in found if isinstance(item, Block))
        return "write" in self._offer.tools and any(block.label not in _PLAIN_LABELS[1:] for block in blocks)

    def _offer_to_save(self, found: list[Found]) -> InvalidCommand:
        code = [item for item in found if isinstance(item, Block) and item.label not in _PLAIN_LABELS[1:]]
        self._unsaved = code[:1]
        what = "that code" if len(code) == 1 else "the first block"
        if not (file := self._likely_file):
            return InvalidCommand(None, f"Nothing was saved. To save {what}, reply with write and a file's name.")
        return InvalidCommand(None, f"Nothing was saved. To save {what} as {file}, reply: write {file}")

    def _advice(self, found: list[Found]) -> InvalidCommand:
        if self._has_unsaved_code(found):
            return self._offer_to_save(found)
        if doubt := next((item for item in found if isinstance(item, Doubt)), None):
            return doubt.refusal
        usages = ", ".join(map(usage, self._offer.tools.values()))
        return InvalidCommand(None, f"That is not a command. Reply with one of: {usages}.")
