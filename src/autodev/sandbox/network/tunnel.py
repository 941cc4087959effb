"""The host's end of the relay: many connections over one shell's streams, which any back end can provide.

A frame is a channel's id, a kind, a length and a payload. A command may have replaced the relay, so none is trusted.
"""

import asyncio
import struct
from collections.abc import Awaitable, Callable
from contextlib import suppress

from autodev.sandbox.inside.relay import CLOSE, DATA, OPEN, TAKEN, WINDOW
from autodev.sandbox.pipes import PipeConnection

_HEAD = struct.Struct("!8sBI")
_FRAME_BYTES = 2**16
_MOST_CHANNELS = 256


class Channel:
    """One connection that a command has made."""

    def __init__(self, connection: PipeConnection, name: bytes, port: int) -> None:
        self.port = port
        self.incoming = asyncio.Queue[bytes](WINDOW)
        self._connection = connection
        self._name = name

    async def receive(self) -> bytes:
        """Nothing, at the end."""
        chunk = await self.incoming.get()
        self._connection.send(_HEAD.pack(self._name, TAKEN, 0))
        return chunk

    async def send(self, data: bytes) -> None:
        self._connection.send(_HEAD.pack(self._name, DATA, len(data)) + data)
        await self._connection.drain()

    def close(self) -> None:
        self._connection.send(_HEAD.pack(self._name, CLOSE, 0))


async def carry(connection: PipeConnection, serve: Callable[[Channel], Awaitable[None]]) -> None:
    """Until the relay is gone, or says something that no relay would."""
    channels: dict[bytes, tuple[Channel, asyncio.Task[None]]] = {}

    async def attend(channel: Channel) -> None:
        with suppress(OSError):
            await serve(channel)

    try:
        with suppress(EOFError, asyncio.QueueFull):
            while True:
                name, kind, size = _HEAD.unpack(await connection.receive_exactly(_HEAD.size))
                if size > _FRAME_BYTES:
                    return
                payload = await connection.receive_exactly(size)
                if kind == OPEN and name not in channels:
                    channel = Channel(connection, name, int.from_bytes(payload[:2]))
                    channels[name] = channel, (task := asyncio.create_task(attend(channel)))
                    task.add_done_callback(lambda _, name=name: channels.pop(name)[0].close())  # type: ignore[misc]
                    if len(channels) > _MOST_CHANNELS:
                        task.cancel()
                elif kind == DATA and name in channels:
                    channels[name][0].incoming.put_nowait(payload)
                elif name in channels:
                    channels[name][1].cancel()
    finally:
        for task in (tasks := [task for _, task in channels.values()]):
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
