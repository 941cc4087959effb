"""One command written as text: its form, and its arguments from a line and the blocks after it."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from autodev.conversation.parsers.markdown import Block
from autodev.conversation.toolset import Command, InvalidCommand, Toolset
from autodev.core.text import join_limited
from autodev.tools.base import ToolDefinition

# After a command's name, these words start a sentence: "run the tests again", "delete it".
_SENTENCE = re.compile(
    r"(the|this|that|these|those|it|its|them|an|my|our|is|are|was|and|to|for|of|with|out|again|pass(es|ed)|fail(s|ed))"
    r"[.,!]?( |$)"
)
# shlex reads the same words, in time that grows with the square of their length.
_WORD = re.compile(r"""(?:[^ \t\r\n'"]+|'[^']*'|"[^"]*")++|(?P<unclosed>['"])""")
_QUOTED = re.compile(r"""(['"])(.*?)\1""", re.DOTALL)


class Doubt(NamedTuple):
    """A line that is probably prose. If the reply holds no command, it was probably meant as one."""

    line: str
    refusal: InvalidCommand


def usage(tool: ToolDefinition) -> str:
    if tool.as_json:
        return f"{tool.name} {{JSON with {join_limited(tool.argument_names) or 'no keys'}}}"
    fields = tool.arguments.model_fields
    names = (*_words(tool), *filter(None, [tool.rest]))
    words = [tool.name, *(name.upper() if fields[name].is_required() else f"[{name.upper()}]" for name in names)]
    if len(tool.blocks) > 1:
        words.append(f"(then {' and '.join(tool.blocks)}, each in a ``` block)")
    elif tool.blocks:
        words.append(f"(then the {tool.blocks[0]} in a ``` block)")
    return " ".join(words)


def blocks_wanted(tool: ToolDefinition, after_name: str) -> int:
    return len(tool.blocks) or (not after_name and (tool.as_json or _takes_whole_line(tool)))


def continues_a_sentence(before: str, tool: ToolDefinition, after_name: str) -> bool:
    """As in "The loop did not / stop at the right place.", wrapped."""
    is_speech = _takes_whole_line(tool) and tool.name != "bash"
    return bool(is_speech and re.search("[a-z,]$", before) and re.match(r"[a-z]+,? \w+", after_name))


def read_command(
    offer: Toolset, tool: ToolDefinition, after_name: str, blocks: Sequence[Block]
) -> Command | InvalidCommand | Doubt:
    fix = f"Use: {usage(tool)}."

    def refuse(why: str, surely: bool = True) -> InvalidCommand | Doubt:
        refusal = offer.refuse(None, tool, why, fix)
        return refusal if surely or blocks else Doubt(f"{tool.name} {after_name}", refusal)

    if not all(block.closed for block in blocks):
        return refuse(f"the block after {tool.name} has no closing ```.")
    if tool.as_json or _takes_whole_line(tool):
        text = after_name or "".join(block.text for block in blocks).rstrip("\n")
        return offer.bind(None, tool, (text or "{}") if tool.as_json else {tool.rest or "": text} if text else {}, fix)
    if _SENTENCE.match(after_name):
        return refuse(f"that reads as a sentence and not as the command {tool.name}.", surely=False)
    if not tool.rest and not re.search("['\"]", after_name):
        after_name = re.sub(r"(^|\s)# .*", "", after_name)
    try:
        words, rest = _split(after_name, len(_words(tool)) if tool.rest else None)
    except ValueError:
        return refuse("a quote is not closed.", surely=False)
    names = _words(tool)
    if len(tool.blocks) > 1 and not blocks and after_name.endswith(("'", '"')):
        names += tool.blocks  # short texts, in quotes
    if any(word.startswith("-") for word in words) and not re.search(r"""["']-""", after_name):
        return refuse(f"{tool.name} takes no options.")
    if len(words) > len(names):
        return refuse(f"there are too many words after {tool.name}. Put one that has spaces in quotes.", surely=False)
    arguments = (
        dict(zip(names, words, strict=False))
        | _contents(tool, blocks)
        | ({tool.rest: rest} if tool.rest and rest else {})
    )
    fields = tool.arguments.model_fields
    if missing := [name for name, field in fields.items() if field.is_required() and name not in arguments]:
        return refuse(f"{tool.name} lacks its {missing[0]}.")
    return offer.bind(None, tool, arguments, fix)


def _words(tool: ToolDefinition) -> list[str]:
    """The arguments that are one word each."""
    names = list(tool.arguments.model_fields)
    return [name for name in (names[: names.index(tool.rest)] if tool.rest else names) if name not in tool.blocks]


def _takes_whole_line(tool: ToolDefinition) -> bool:
    return bool(tool.rest) and not _words(tool)


def _split(text: str, most: int | None) -> tuple[list[str], str]:
    """Up to `most` words, and what follows them. A backslash is itself, as a regular expression needs."""
    words, end = [], 0
    for word in islice(_WORD.finditer(text), most):
        if word["unclosed"] or text.startswith(("'", '"'), end := word.end()):
            raise ValueError
        words.append(_QUOTED.sub(r"\2", word[0]))
    return words, text[end:].strip()


def _contents(tool: ToolDefinition, blocks: Sequence[Block]) -> dict[str, str]:
    texts = [block.text for block in blocks]
    if len(texts) > 1 and all(texts):
        # A fence adds a line's end, and text to be replaced may stop in the middle of a line.
        texts = [text.removesuffix("\n") for text in texts]
    return dict(zip(tool.blocks, texts, strict=False))
