"""A server's tools as commands."""

import base64
import json
import re
import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from mcp import types

from autodev.core.errors import ToolError
from autodev.core.messages import Image
from autodev.core.threads import in_thread
from autodev.tools import images
from autodev.tools.mcp.connection import Connection
from autodev.tools.results import outcome_of_text
from autodev.tools.tool import Outcome, OutsideTool, Tool, Workbench

_NAME_LENGTH = 64  # the least that a provider allows
_MOST_IMAGES = 4


def commands_for(server: str, tools: Sequence[types.Tool], connection: Connection) -> dict[str, Tool]:
    """By the server's own names."""
    commands: dict[str, Tool] = {}
    for tool in tools:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool.name}")
        if len(name) > _NAME_LENGTH or any(name == other.name for other in commands.values()):
            name = f"{name[: _NAME_LENGTH - 9]}_{zlib.crc32(tool.name.encode(errors='replace')):08x}"
        action = partial(_call, connection, tool.name)
        commands[tool.name] = OutsideTool.declare(name, tool.description or tool.name, tool.input_schema, action)
    return commands


async def _call(connection: Connection, tool: str, bench: Workbench, /, **arguments: Any) -> Outcome:
    result, texts, pictures = await connection.call(tool, arguments), [], list[Image]()
    for block in result.content:
        texts.append(_text(block))
        if isinstance(block, types.ImageContent) and len(pictures) < _MOST_IMAGES:
            with suppress(ToolError, ValueError):
                picture, texts[-1] = await in_thread(images.prepare, "from the server", base64.b64decode(block.data))
                pictures.append(picture)
    text = "\n".join(texts) or json.dumps(result.structured_content)
    return replace(await outcome_of_text(bench, text, failed=bool(result.is_error)), images=tuple(pictures))


def _text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[Content of the kind {block.type} is left out.]"
