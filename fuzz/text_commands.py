"""A model's reply, as text commands."""

from autodev.conversation.parsers.markdown import Block, split_blocks
from autodev.conversation.parsers.text import TextParser
from autodev.conversation.toolset import Command, Toolset
from autodev.core.messages import Reply
from autodev.tools.registry import TOOLS

_TOOLSETS = (Toolset(list(TOOLS), ("status", "commit")), Toolset(("write", "cat", "test", "stop"), ()))
WORDS = [f"\n{name} ".encode() for name in TOOLS]
WORDS += [b"\n```\n", b"\n```text\n", b"```sh\n", b"````", b"**", b"1. ", b"$ ", b"<think>", b"\r\n", b".md", b" # "]
SEEDS = [
    b"The fix:\nwrite a.py 3-7\n```python\nx = 1\n```\ntest\nStop.",
    b'Let me look with `cat "my file.py" 3-7`.\n- ls src',
    b"```text\ncat a.py\n```text\nls\n```\n```",
    b"edit a.py\n```\nold\n```\nwith\n```\nnew\n```\nedit a.py 'old' 'new'",
    b'str_replace_editor {"command": "view", "path": "/a", "view_range": [1, 2]}',
    b"<think>rm</think>\n**Command:** git commit -m 'Fix'\nbash\n```sh\nls\n```",
    b"write a.md\n```\n# A\n```\nls\n```\n```\nwrite b\ninsert a.py 0\n```\nx\n```",
]


def check(data: bytes) -> None:
    text = data.decode(errors="replace")
    toolset = _TOOLSETS[len(data) % 2]
    commands = TextParser(toolset).parse(Reply(text)).commands
    assert commands, "the model would get no answer"
    for command in commands:
        if isinstance(command, Command):
            assert command.tool.name in toolset.tools, "a withheld command would run"
            assert command.tool.name != "git" or command.arguments["operation"] in toolset.git
        else:
            assert len(command.reason) < 2000, "a refusal would flood the history"

    # Whatever a file holds, it is written as it is, and none of it runs.
    if "\r" not in text and "`" * 9 not in text:
        fenced = f"{'`' * 9}\n{text}\n{'`' * 9}"
        assert list(split_blocks(fenced)) == [Block("", f"{text}\n", True, 9)]
        (write,) = TextParser(toolset).parse(Reply(f"write a\n{fenced}")).commands
        assert write.arguments == {"path": "a", "content": f"{text}\n"}
