"""The baseline: one request with no tools. Its reply is read generously, so that the agent gains nothing from form."""

import ast

from autodev.batch.jobs import JobContext
from autodev.conversation.parsers.markdown import Block, split_blocks
from autodev.core.messages import Request, UserMessage
from autodev.core.python_code import parse_python
from autodev.core.settings import Settings

_DEMONSTRATIONS = (ast.Expr, ast.Assert, ast.If, ast.For, ast.While)


async def ask_for_code(desk: JobContext, settings: Settings, instruction: str, code: str, sign: str) -> str:
    """The first block of the reply that holds `sign`; else its first block; else all of it."""
    message = UserMessage(f"{instruction}\n\n```python\n{code.strip()}\n```")
    reply = await desk.ask_once(Request("You are a Python programmer.", [message], ()), settings)
    blocks = [piece.text for piece in split_blocks(reply) if isinstance(piece, Block)] or [reply]
    return next((block for block in blocks if sign in block), blocks[0])


def without_demonstrations(code: str) -> str:
    """A call or an assertion after the function is no part of it."""
    if not (module := parse_python(code)):
        return code
    return ast.unparse(ast.Module([node for node in module.body if not isinstance(node, _DEMONSTRATIONS)], []))
