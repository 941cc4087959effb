"""Reading an editor's requests: its prompt and its MCP servers."""

import base64
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from acp import schema

from autodev.core.errors import ToolError, UsageError
from autodev.core.events import UserMessageAdded
from autodev.core.settings import Server
from autodev.tools import images
from autodev.ui.acp.updates import fenced


def read_prompt(blocks: Sequence[Any]) -> tuple[str, list[UserMessageAdded]]:
    """The message, and its images."""
    words, quoted, pictures = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(_place(block.uri))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words.append(_place(resource.uri))
                quoted.append(f"From {_place(resource.uri)}:\n{fenced(resource.text)}")
            case schema.ImageContentBlock():
                try:
                    image, description = images.prepare_image("that is attached", base64.b64decode(block.data))
                except (ToolError, ValueError):
                    raise UsageError("An attached image cannot be read. Attach a PNG or a JPEG under 15 MB.") from None
                pictures.append(UserMessageAdded(description, (image,)))
            case _:
                raise UsageError(f"AutoDev cannot read an attachment of the kind {block.type}. Send text or an image.")
    if not (message := "\n\n".join([" ".join(words), *quoted]).strip()):
        raise UsageError("The message is empty. Say what to do.")
    return message, pictures


def read_servers(servers: Sequence[Any] | None) -> tuple[Server, ...]:
    found = []
    for server in servers or ():
        if isinstance(server, schema.McpServerStdio):
            found.append(Server(server.name, (server.command, *server.args), {v.name: v.value for v in server.env}))
        elif isinstance(server, schema.HttpMcpServer):
            found.append(Server(server.name, url=server.url, headers={h.name: h.value for h in server.headers}))
    return tuple(found)


def _place(uri: str) -> str:
    """The copy is at the repository's own path, so a file's path holds in the sandbox."""
    return unquote(uri.removeprefix("file://")) if uri.startswith("file://") else uri
