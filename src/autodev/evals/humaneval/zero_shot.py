"""The baseline: one request with no tools. Its reply is read generously, so that the agent gains nothing from form."""

import ast

from autodev.batch.jobs import JobContext
from autodev.conversation.parsers.markdown import Block, split_blocks
from autodev.core.messages import Request, UserMessage
from autodev.core.python_code import parse_python
from autodev.core.settings import Settings

_DEMONSTRATIONS = (ast.Expr, ast.Assert, ast.If, ast.For, ast.While)


async def ask_for_code(context: JobContext, settings: Settings, instruction: str, code: str, marker: str) -> str:
    """Return the first code block of the model's reply that holds `marker`, or else its first, or else all of it."""
    message = UserMessage(f"{instruction}\n\n```python\n{code.strip()}\n```")
    reply = await context.ask_once(Request("You are a Python programmer.", [message], ()), settings)
    blocks = [piece.text for piece in split_blocks(reply) if isinstance(piece, Block)]
    for block in blocks:
        if marker in block:
            return block
    return blocks[0] if blocks else reply


def without_demonstrations(code: str) -> str:
    """Remove the calls, assertions and loops at the top level, with which models show how to use their function."""
    module = parse_python(code)
    if not module:
        return code
    kept = [node for node in module.body if not isinstance(node, _DEMONSTRATIONS)]
    return ast.unparse(ast.Module(kept, type_ignores=[]))
