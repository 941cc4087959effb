"""Reading the arguments of one text command, from the rest of its line and the fenced blocks after it."""

import re
from collections.abc import Sequence
from itertools import islice

from autodev.conversation.parsers.markdown import Block
from autodev.conversation.toolset import Command, InvalidCommand, Toolset
from autodev.core.text import join_limited
from autodev.tools.base import ToolDefinition

# After a command's name, these words start a sentence: "run the tests again", "delete it".
_SENTENCE = re.compile(
    r"(the|this|that|these|those|it|its|them|an|my|our|is|are|was|and|to|for|of|with|out|again|pass(es|ed)|fail(s|ed))"
    r"[.,!]?( |$)"
)
# shlex reads the same words, but in time that grows with the square of their length.
_WORD = re.compile(r"""(?:[^ \t\r\n'"]+|'[^']*'|"[^"]*")++|(?P<unclosed>['"])""")
_QUOTED = re.compile(r"""(['"])(.*?)\1""", re.DOTALL)


class _NotArguments(Exception):
    """The words after a tool's name do not read as its arguments. The message says why."""


def usage(tool: ToolDefinition) -> str:
    """Return the form of a command, such as "cat PATH [LINES]"."""
    form = tool.text_form
    if form.as_json:
        return f"{tool.name} {{JSON with {join_limited(tool.argument_names) or 'no keys'}}}"
    names = _one_word_arguments(tool)
    if form.rest:
        names.append(form.rest)
    fields = tool.arguments.model_fields
    words = [tool.name, *(name.upper() if fields[name].is_required() else f"[{name.upper()}]" for name in names)]
    if len(form.blocks) > 1:
        words.append(f"(then {' and '.join(form.blocks)}, each in a ``` block)")
    elif form.blocks:
        words.append(f"(then the {form.blocks[0]} in a ``` block)")
    return " ".join(words)


def count_blocks(tool: ToolDefinition, after_name: str) -> int:
    """Return how many of the blocks that follow a command's line belong to it."""
    if tool.text_form.blocks:
        return len(tool.text_form.blocks)
    if not after_name and (tool.text_form.as_json or _takes_whole_line(tool)):
        return 1
    return 0


def continues_a_sentence(previous_line: str, tool: ToolDefinition, after_name: str) -> bool:
    """Whether a line is the end of a wrapped sentence, as in "The loop did not" and "stop at the right place."."""
    takes_prose = _takes_whole_line(tool) and tool.kind != "execute"
    return bool(takes_prose and re.search("[a-z,]$", previous_line) and re.match(r"[a-z]+,? \w+", after_name))


def read_command(
    toolset: Toolset, tool: ToolDefinition, after_name: str, blocks: Sequence[Block]
) -> Command | InvalidCommand | None:
    """Read one command. Return None for a line of prose that merely starts with a tool's name."""
    form = tool.text_form
    advice = f"Use: {usage(tool)}."
    if not all(block.closed for block in blocks):
        return toolset.refuse(None, tool, f"the block after {tool.name} has no closing ```.", advice)
    if form.as_json or _takes_whole_line(tool):
        text = after_name or "".join(block.text for block in blocks).rstrip("\n")
        if form.rest:
            return toolset.validate(None, tool, {form.rest: text} if text else {}, advice)
        return toolset.validate(None, tool, text or "{}", advice)

    try:
        arguments = _read_line(tool, after_name, has_blocks=bool(blocks))
    except _NotArguments as error:
        return toolset.refuse(None, tool, str(error), advice) if blocks else None
    if arguments is None:
        return toolset.refuse(None, tool, f"{tool.name} takes no options.", advice)
    arguments |= _read_blocks(tool, blocks)
    for name, field in tool.arguments.model_fields.items():
        if field.is_required() and name not in arguments:
            return toolset.refuse(None, tool, f"{tool.name} lacks its {name}.", advice)
    return toolset.validate(None, tool, arguments, advice)


def _read_line(tool: ToolDefinition, after_name: str, has_blocks: bool) -> dict[str, str] | None:
    """Return the arguments on a command's line, by name, or None if it has an option such as -l."""
    form = tool.text_form
    if _SENTENCE.match(after_name):
        raise _NotArguments(f"that reads as a sentence and not as the command {tool.name}.")
    if not form.rest and not re.search("['\"]", after_name):
        after_name = re.sub(r"(^|\s)# .*", "", after_name)  # a comment
    names = _one_word_arguments(tool)
    words, rest = _split_words(after_name, limit=len(names) if form.rest else None)
    if len(form.blocks) > 1 and not has_blocks and after_name.endswith(("'", '"')):
        names += form.blocks  # short texts may come in quotes, in place of blocks
    if any(word.startswith("-") for word in words) and not re.search(r"""["']-""", after_name):
        return None
    if len(words) > len(names):
        raise _NotArguments(f"there are too many words after {tool.name}. Put one that has spaces in quotes.")
    arguments = dict(zip(names, words, strict=False))
    if form.rest and rest:
        arguments[form.rest] = rest
    return arguments


def _read_blocks(tool: ToolDefinition, blocks: Sequence[Block]) -> dict[str, str]:
    texts = [block.text for block in blocks]
    if len(texts) > 1 and all(texts):
        # A fence adds a line's end, and text to be replaced may stop in the middle of a line.
        texts = [text.removesuffix("\n") for text in texts]
    return dict(zip(tool.text_form.blocks, texts, strict=False))


def _one_word_arguments(tool: ToolDefinition) -> list[str]:
    """Return the names of the arguments that are one word each, in order."""
    names = tool.argument_names
    if tool.text_form.rest:
        names = names[: names.index(tool.text_form.rest)]
    return [name for name in names if name not in tool.text_form.blocks]


def _takes_whole_line(tool: ToolDefinition) -> bool:
    return bool(tool.text_form.rest) and not _one_word_arguments(tool)


def _split_words(text: str, limit: int | None) -> tuple[list[str], str]:
    """Return up to `limit` words, and the text after them. A backslash stays, as a regular expression needs it."""
    words = []
    end = 0
    for word in islice(_WORD.finditer(text), limit):
        end = word.end()
        if word["unclosed"] or text.startswith(("'", '"'), end):
            raise _NotArguments("a quote is not closed.")
        words.append(_QUOTED.sub(r"\2", word[0]))
    return words, text[end:].strip()
