"""A connection to a shell through two named pipes."""

import asyncio
import os
from collections.abc import Callable
from pathlib import Path

_CHUNK_BYTES = 2**18
_LIVENESS_SECONDS = 0.5


class PipeConnection:
    def __init__(self, reader: asyncio.StreamReader, incoming: asyncio.ReadTransport, outgoing: asyncio.WriteTransport):
        self._reader = reader
        self._incoming = incoming
        self._outgoing = outgoing
        self._discarding: asyncio.Task[None] | None = None

    @classmethod
    async def open(cls, stdin: Path, stdout: Path, launch: Callable[[], None]) -> "PipeConnection":
        """`launch` starts a process that opens both pipes and prints one byte."""
        loop = asyncio.get_running_loop()
        reader = asyncio.StreamReader(limit=_CHUNK_BYTES)
        os.mkfifo(stdin, 0o600)
        os.mkfifo(stdout, 0o600)
        incoming, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader),
            open(os.open(stdout, os.O_RDONLY | os.O_NONBLOCK), "rb", 0),  # noqa: SIM115
        )
        # Holding both ends lets either side open the pipe without waiting for the other.
        holder = os.open(stdin, os.O_RDWR)
        try:
            launch()
            await reader.read(1)
            outgoing, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin.open("wb", 0))
        except BaseException:
            incoming.close()
            raise
        finally:
            os.close(holder)
            stdin.unlink()
            stdout.unlink()
        return cls(reader, incoming, outgoing)

    @property
    def finished(self) -> bool:
        return self._incoming.is_closing() and self._outgoing.is_closing()

    def send(self, data: bytes) -> None:
        self._outgoing.write(data)

    async def receive(self) -> bytes:
        while True:
            try:
                async with asyncio.timeout(_LIVENESS_SECONDS):
                    return await self._reader.read(_CHUNK_BYTES)
            except TimeoutError:
                # A job may hold the output open, but only the shell reads the input.
                if self._outgoing.is_closing():
                    return b""

    def close(self) -> None:
        if not self._outgoing.is_closing():
            self._outgoing.abort()
        self._discarding = self._discarding or asyncio.create_task(self._discard())

    async def release(self) -> None:
        self.close()
        self._incoming.close()
        if self._discarding:
            await self._discarding

    async def _discard(self) -> None:
        """Without a reader, a background job would die at its next line of output."""
        while await self._reader.read(_CHUNK_BYTES):
            pass
