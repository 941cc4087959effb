"""The connection to one MCP server, which is made afresh after the server hangs or dies.

A server's tools as commands.
"""

import asyncio
import base64
import json
import logging
import os
import re
import tempfile
import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeVar

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.errors import ToolError
from autodev.core.messages import Image
from autodev.core.settings import Server
from autodev.tools import images
from autodev.tools.base import ExternalTool, ToolContext, ToolDefinition, ToolOutput
from autodev.tools.output import outcome_of_text

T = TypeVar("T")
_MOST_TOOLS = 1000
_STDERR_BYTES = 600
# The SDK logs each fault with a traceback, and every one of them also reaches `_ask`.
logging.getLogger("mcp").addHandler(logging.NullHandler())
_NAME_LENGTH = 64  # the least that a provider allows
_MOST_IMAGES = 4


class McpConnection:
    def __init__(self, server: Server, folder: Path) -> None:
        self._server = server
        self._folder = folder
        self._holder: asyncio.Task[str] | None = None

    async def tools(self) -> list[types.Tool]:
        async def every_page(client: Client) -> list[types.Tool]:
            tools = list((page := await client.list_tools()).tools)
            while page.next_cursor and len(tools) < _MOST_TOOLS:
                tools += (page := await client.list_tools(cursor=page.next_cursor)).tools
            return tools

        return await self._ask(every_page)

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        return await self._ask(lambda client: client.call_tool(tool, arguments))

    async def close(self) -> str:
        """Returns what the server had to say about a fault."""
        holder, self._holder = self._holder, None
        if not holder:
            return ""
        self._scope.cancel()
        return await shielded(holder)

    async def _ask(self, request: Callable[[Client], Awaitable[T]]) -> T:
        async def when_ready() -> T:
            return await request(await asyncio.shield(self._client))

        if not self._holder or self._holder.done():
            self._client, self._scope = asyncio.Future[Client](), anyio.CancelScope()
            self._holder = asyncio.create_task(self._hold())
        asking, name = asyncio.create_task(when_ready()), f"The MCP server {self._server.name}"
        try:
            waits: list[asyncio.Task[Any]] = [asking, self._holder]
            done, _ = await asyncio.wait(waits, timeout=self._server.timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            asking.cancel()
        fault = "failed" if done else f"did not answer within {self._server.timeout:g} seconds"
        if asking in done:
            if not (error := asking.exception()):
                return asking.result()
            if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
                raise ToolError(f"{name} refused: {error}")
            fault = f"failed: {error}"
        raise ToolError(f"{name} {fault}. {await self.close()}".strip())

    async def _hold(self) -> str:
        """In a task of its own, as the SDK cancels the task that opened a transport when the transport fails."""
        fault = ""
        with tempfile.TemporaryFile("w+") as stderr:
            try:
                with self._scope:
                    async with AsyncExitStack() as stack:
                        self._client.set_result(await self._connect(stack, stderr))
                        await anyio.sleep_forever()
            except Exception as error:
                while isinstance(error, ExceptionGroup):
                    error = error.exceptions[0]
                fault = f"{str(error).rstrip('.') or type(error).__name__}. "
            start = max(os.fstat(stderr.fileno()).st_size - _STDERR_BYTES, 0)
            printed = os.pread(stderr.fileno(), _STDERR_BYTES, start).decode(errors="replace").strip()
        return fault + f"It printed: {printed}" * bool(printed)

    async def _connect(self, stack: AsyncExitStack, stderr: TextIO) -> Client:
        server = self._server
        if server.url:
            http = await stack.enter_async_context(httpx2.AsyncClient(headers=server.headers, timeout=None))
            transport = streamable_http_client(server.url, http_client=http)
        else:
            # The SDK gives it a process group, but ends that only if the server itself will not go.
            arguments = ["-c", '"$@"; kill -KILL 0', server.name, *server.command]
            launch = StdioServerParameters(command="/bin/sh", args=arguments, env=server.env, cwd=self._folder)
            transport = stdio_client(launch, stderr)
        return await stack.enter_async_context(Client(transport))


def commands_for(server: str, tools: Sequence[types.Tool], connection: McpConnection) -> dict[str, ToolDefinition]:
    """By the server's own names."""
    commands: dict[str, ToolDefinition] = {}
    for tool in tools:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{server}__{tool.name}")
        if len(name) > _NAME_LENGTH or any(name == other.name for other in commands.values()):
            name = f"{name[: _NAME_LENGTH - 9]}_{zlib.crc32(tool.name.encode(errors='replace')):08x}"
        action = partial(_call, connection, tool.name)
        commands[tool.name] = ExternalTool.declare(name, tool.description or tool.name, tool.input_schema, action)
    return commands


async def _call(connection: McpConnection, tool: str, bench: ToolContext, /, **arguments: Any) -> ToolOutput:
    result, texts, pictures = await connection.call(tool, arguments), [], list[Image]()
    for block in result.content:
        texts.append(_text(block))
        if isinstance(block, types.ImageContent) and len(pictures) < _MOST_IMAGES:
            with suppress(ToolError, ValueError):
                picture, texts[-1] = await run_in_thread(
                    images.prepare, "from the server", base64.b64decode(block.data)
                )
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
