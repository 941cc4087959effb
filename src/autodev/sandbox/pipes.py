"""A connection to a shell through two named pipes."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

_CHUNK_BYTES = 2**18
_CHUNKS_WAITING = 8
_UNREAD_BYTES = 2**20
_LIVENESS_SECONDS = 0.5


class _Reader:
    """On a thread. A command in sendfile or splice holds the pipe's lock, and then even a non-blocking read blocks."""

    def __init__(self, descriptor: int) -> None:
        self._chunks = asyncio.Queue[object]()
        self._room = threading.Semaphore(_CHUNKS_WAITING)
        self._is_wanted = True
        threading.Thread(target=self._read, args=(descriptor, asyncio.get_running_loop()), daemon=True).start()

    async def take(self) -> bytes | None:
        """None if nothing came in time.

        `asyncio.timeout` would cancel the task to wake it. A Ctrl-C at that moment would look like a second one.
        """
        alarm = asyncio.get_running_loop().call_later(_LIVENESS_SECONDS, self._chunks.put_nowait, too_late := object())
        try:
            while not isinstance(chunk := await self._chunks.get(), bytes):
                if chunk is too_late:
                    return None
        finally:
            alarm.cancel()
        if not chunk:
            self._chunks.put_nowait(b"")
        self._room.release()
        return chunk

    def discard(self) -> None:
        """Reading goes on, or a background job would die at its next line of output."""
        self._is_wanted = False
        self._room.release()

    def _read(self, descriptor: int, loop: asyncio.AbstractEventLoop) -> None:
        with open(descriptor, "rb", 0) as pipe, suppress(RuntimeError):  # the loop may have ended
            while chunk := pipe.read(_CHUNK_BYTES):
                if self._is_wanted and self._room.acquire():
                    loop.call_soon_threadsafe(self._chunks.put_nowait, chunk)
            loop.call_soon_threadsafe(self._chunks.put_nowait, b"")


class PipeConnection:
    def __init__(self, incoming: _Reader, outgoing: asyncio.WriteTransport):
        self._incoming = incoming
        self._outgoing = outgoing
        self._surplus = b""
        self.is_closed = False

    @classmethod
    async def open(cls, stdin: Path, stdout: Path, launch: Callable[[], Awaitable[None]]) -> "PipeConnection":
        """`launch` starts a process that opens both pipes and prints one byte."""
        holders = []
        for pipe in (stdin, stdout):
            os.mkfifo(pipe, 0o600)
            # Holding both ends lets either side open the pipe without waiting for the other.
            holders.append(os.open(pipe, os.O_RDWR))
        incoming = _Reader(os.open(stdout, os.O_RDONLY))
        try:
            await launch()
            while await incoming.take() is None:
                pass
            outgoing, _ = await asyncio.get_running_loop().connect_write_pipe(asyncio.Protocol, stdin.open("wb", 0))
        finally:
            for holder, pipe in zip(holders, (stdin, stdout), strict=True):
                os.close(holder)
                pipe.unlink()
        return cls(incoming, outgoing)

    def send(self, data: bytes) -> None:
        if not self._outgoing.is_closing():
            self._outgoing.write(data)

    async def drain(self) -> None:
        """Wait until little of what was sent is still unread."""
        while self._outgoing.get_write_buffer_size() > _UNREAD_BYTES:
            await asyncio.sleep(0.002)

    async def receive(self) -> bytes:
        while (chunk := await self._incoming.take()) is None:
            # A job may hold the output open, but only the shell reads the input.
            if self._outgoing.is_closing():
                return b""
        return chunk

    async def receive_exactly(self, size: int) -> bytes:
        """Raises `EOFError` if that much never comes."""
        while len(self._surplus) < size:
            if not (chunk := await self.receive()):
                raise EOFError
            self._surplus += chunk
        wanted, self._surplus = self._surplus[:size], self._surplus[size:]
        return wanted

    def close(self) -> None:
        self.is_closed = True
        self._incoming.discard()
        if not self._outgoing.is_closing():
            self._outgoing.abort()
