"""Keeping a relay running inside a sandbox, with the proxy behind it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from shlex import quote

from autodev.core.errors import SandboxError
from autodev.sandbox.inside import relay
from autodev.sandbox.network.proxy import Proxy
from autodev.sandbox.network.tunnel import carry
from autodev.sandbox.pipes import PipeConnection

_START_SECONDS = 30
_PAUSE_SECONDS = 0.02


@asynccontextmanager
async def open_gateway(
    connect: Callable[[], Awaitable[PipeConnection]], pythons: Sequence[str], proxy: Proxy, pipes: Path, inside: str
) -> AsyncIterator[None]:
    """`pythons` are the commands to try. The sandbox sees the folder `pipes` at `inside`."""
    (pipes / "relay").write_bytes(Path(relay.__file__).read_bytes())

    async def start() -> PipeConnection:
        for python in pythons:
            connection = await connect()
            ports = " ".join(map(str, proxy.ports))
            connection.send(f"{python} {quote(inside)}/relay {ports} 2>/dev/null; exit\n".encode())
            with suppress(TimeoutError, EOFError):
                if await asyncio.wait_for(connection.receive_exactly(len(relay.READY)), _START_SECONDS) == relay.READY:
                    return connection
            connection.close()
        raise SandboxError("The relay to the allowed hosts did not start. Use an image that has python3.")

    async def keep_running(connection: PipeConnection) -> None:
        """A command may kill it, as with `kill -9 -1`."""
        while True:
            await carry(connection, proxy.serve)
            connection.close()
            await asyncio.sleep(_PAUSE_SECONDS)
            connection = await start()

    running = asyncio.create_task(keep_running(await start()))
    try:
        yield
    finally:
        running.cancel()
        await asyncio.gather(running, return_exceptions=True)
