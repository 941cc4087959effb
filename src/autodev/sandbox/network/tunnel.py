"""The host's end of the relay: many connections over one shell's streams, which any back end can provide.

A frame is a channel's id, a kind, a length and a payload; `inside/relay.py` lists the kinds. A command may have
replaced the relay, so no frame is trusted.
"""

import asyncio
import struct
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from shlex import quote

from autodev.core.errors import SandboxError
from autodev.sandbox.inside import relay
from autodev.sandbox.pipes import PipeConnection
from autodev.sandbox.supervisor import Supervisor

_HEADER = struct.Struct("!8sBI")
_MAX_PAYLOAD_BYTES = 2**16
_MAX_CHANNELS = 256
_START_SECONDS = 30
_RESTART_PAUSE_SECONDS = 0.02


class Channel:
    """One TCP connection that a command has made to the relay."""

    def __init__(self, connection: PipeConnection, channel_id: bytes, port: int) -> None:
        self.port = port  # the port inside that the command connected to
        self.incoming = asyncio.Queue[bytes](relay.WINDOW)
        self._connection = connection
        self._id = channel_id

    async def receive(self) -> bytes:
        """Return the next bytes from the command. An empty result means that it will send no more."""
        chunk = await self.incoming.get()
        self._send_frame(relay.ACK)
        return chunk

    async def send(self, data: bytes) -> None:
        self._send_frame(relay.DATA, data)
        await self._connection.drain()

    def close(self) -> None:
        self._send_frame(relay.CLOSE)

    def _send_frame(self, kind: int, payload: bytes = b"") -> None:
        self._connection.send(_HEADER.pack(self._id, kind, len(payload)) + payload)


ChannelHandler = Callable[[Channel], Awaitable[None]]


@asynccontextmanager
async def open_tunnel(
    supervisor: Supervisor, pythons: Sequence[str], ports: Sequence[int], handler: ChannelHandler
) -> AsyncIterator[None]:
    """Keep a relay listening on `ports` inside the sandbox, and pass each connection to `handler`.

    `pythons` are the commands to try for running the relay, in order.
    """
    (supervisor.launch.pipes / "relay").write_bytes(Path(relay.__file__).read_bytes())

    async def serve_and_restart(connection: PipeConnection) -> None:
        # A command may kill the relay, as with `kill -9 -1`.
        while True:
            await _Demultiplexer(connection, handler).run()
            connection.close()
            await asyncio.sleep(_RESTART_PAUSE_SECONDS)
            connection = await _start_relay(supervisor, pythons, ports)

    first_connection = await _start_relay(supervisor, pythons, ports)
    task = asyncio.create_task(serve_and_restart(first_connection))
    try:
        yield
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def _start_relay(supervisor: Supervisor, pythons: Sequence[str], ports: Sequence[int]) -> PipeConnection:
    """Run the relay with the first of `pythons` that works, and return the connection to it."""
    script = quote(f"{supervisor.launch.pipes_inside}/relay")
    arguments = " ".join(str(port) for port in ports)
    for python in pythons:
        connection = await supervisor.connect()
        connection.send(f"{python} {script} {arguments} 2>/dev/null; exit\n".encode())
        with suppress(TimeoutError, EOFError):
            greeting = await asyncio.wait_for(connection.receive_exactly(len(relay.READY)), _START_SECONDS)
            if greeting == relay.READY:
                return connection
        connection.close()
    raise SandboxError("The relay to the allowed hosts did not start. Use an image that has python3.")


class _Demultiplexer:
    """Sorts one relay's frames into channels, and runs the handler on each channel in a separate task."""

    def __init__(self, connection: PipeConnection, handler: ChannelHandler) -> None:
        self._connection = connection
        self._handler = handler
        self._channels: dict[bytes, Channel] = {}
        self._tasks: dict[bytes, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Serve until the relay has gone, or breaks the protocol with too large a frame or too many."""
        try:
            with suppress(EOFError, asyncio.QueueFull):
                while True:
                    channel_id, kind, size = _HEADER.unpack(await self._connection.receive_exactly(_HEADER.size))
                    if size > _MAX_PAYLOAD_BYTES:
                        return
                    self._dispatch(channel_id, kind, await self._connection.receive_exactly(size))
        finally:
            tasks = list(self._tasks.values())
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _dispatch(self, channel_id: bytes, kind: int, payload: bytes) -> None:
        if channel_id not in self._channels:
            if kind == relay.OPEN:
                self._open_channel(channel_id, port=int.from_bytes(payload[:2]))
        elif kind == relay.DATA:
            self._channels[channel_id].incoming.put_nowait(payload)
        else:
            self._tasks[channel_id].cancel()

    def _open_channel(self, channel_id: bytes, port: int) -> None:
        channel = Channel(self._connection, channel_id, port)
        task = asyncio.create_task(self._handle(channel))
        task.add_done_callback(lambda _: self._close_channel(channel_id))
        self._channels[channel_id] = channel
        self._tasks[channel_id] = task
        if len(self._channels) > _MAX_CHANNELS:
            task.cancel()

    async def _handle(self, channel: Channel) -> None:
        with suppress(OSError):  # the command sees a failed connection as one that closes
            await self._handler(channel)

    def _close_channel(self, channel_id: bytes) -> None:
        del self._tasks[channel_id]
        self._channels.pop(channel_id).close()
