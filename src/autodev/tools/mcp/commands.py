"""A server's tools as commands."""

import base64
import json
import re
from dataclasses import replace
from typing import Any

from mcp import types

from autodev.core.threads import in_thread
from autodev.tools import images
from autodev.tools.mcp.connection import Connection
from autodev.tools.results import outcome_of_text
from autodev.tools.tool import Outcome, OutsideTool, Workbench

_NAME_LENGTH = 64  # the least that a provider allows
_MOST_IMAGES = 4


def command_for(server: str, tool: types.Tool, connection: Connection) -> OutsideTool:
    async def action(bench: Workbench, /, **arguments: Any) -> Outcome:
        result = await connection.call(tool.name, arguments)
        pictures = [block for block in result.content if isinstance(block, types.ImageContent)][:_MOST_IMAGES]
        seen = [await in_thread(images.prepare, "from the server", base64.b64decode(p.data)) for p in pictures]
        texts = [_text(block) for block in result.content if block not in pictures] + [words for _, words in seen]
        text = "\n".join(texts) or json.dumps(result.structured_content)
        outcome = await outcome_of_text(bench, text, failed=bool(result.is_error))
        return replace(outcome, images=tuple(image for image, _ in seen))

    name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool.name}")[:_NAME_LENGTH]
    return OutsideTool.declare(name, tool.description or tool.name, tool.input_schema, action)


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[Content of the kind {block.type} is left out.]"
