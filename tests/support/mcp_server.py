"""An MCP server on the official SDK. Its argument is `stdio`, or a port; any more only mark its process."""

import io
import os
import subprocess
import sys
import time

from mcp.server import MCPServer
from mcp.server.mcpserver import Context, Image

server = MCPServer("tests", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="show.variable")
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
def show_variable() -> list:
    subprocess.Popen(["sleep", "9642"], stdout=subprocess.DEVNULL)
    return ["A drawing:", Image(data=b"<svg/>", format="svg+xml")]


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers[name]


@server.tool()
def picture() -> Image:
    from PIL import Image as Pillow

    Pillow.new("RGB", (3, 2)).save(content := io.BytesIO(), "PNG")
    return Image(data=content.getvalue(), format="png")


@server.tool()
def flood() -> str:
    return "line\n" * 100_000


@server.tool()
async def hang() -> str:
    time.sleep(600)


@server.tool()
def die() -> str:
    print("Out of luck", file=sys.stderr, flush=True)
    os._exit(1)


if sys.argv[1] == "stdio":
    server.run()
else:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
