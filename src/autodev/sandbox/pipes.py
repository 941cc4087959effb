"""A connection to a shell through two named pipes."""

import asyncio
import os
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

_CHUNK_BYTES = 2**18
_MAX_QUEUED_CHUNKS = 8
_MAX_UNSENT_BYTES = 2**20
_LIVENESS_SECONDS = 0.5  # how often a silent shell is checked for having ended


class _PipeReader:
    """Reads a pipe on a thread, and passes the chunks to the event loop.

    The loop cannot read the pipe itself. A command in sendfile or splice holds the pipe's lock, and then even a
    non-blocking read blocks.
    """

    def __init__(self, descriptor: int) -> None:
        self._queue = asyncio.Queue[object]()  # chunks, and the timeout markers of `next_chunk`
        self._free_slots = threading.Semaphore(_MAX_QUEUED_CHUNKS)
        self._is_discarding = False
        threading.Thread(target=self._read, args=(descriptor, asyncio.get_running_loop()), daemon=True).start()

    async def next_chunk(self) -> bytes | None:
        """Return the next chunk, which is empty at the end of the pipe, or None if nothing came in time."""
        # `asyncio.timeout` would cancel the task to wake it, and a Ctrl-C at that moment would be taken for a second
        # one. So a timer puts a marker in the queue. A marker from an earlier call is skipped.
        marker = object()
        timer = asyncio.get_running_loop().call_later(_LIVENESS_SECONDS, self._queue.put_nowait, marker)
        try:
            while not isinstance(item := await self._queue.get(), bytes):
                if item is marker:
                    return None
        finally:
            timer.cancel()
        if not item:
            self._queue.put_nowait(b"")  # so that every later call sees the end too
        self._free_slots.release()
        return item

    def discard_rest(self) -> None:
        """Drop all further output. Reading goes on, or a background job would die at its next line of output."""
        self._is_discarding = True
        self._free_slots.release()

    def _read(self, descriptor: int, loop: asyncio.AbstractEventLoop) -> None:
        with open(descriptor, "rb", buffering=0) as pipe, suppress(RuntimeError):  # the loop may have ended
            while chunk := pipe.read(_CHUNK_BYTES):
                if not self._is_discarding:
                    self._free_slots.acquire()
                    loop.call_soon_threadsafe(self._queue.put_nowait, chunk)
            loop.call_soon_threadsafe(self._queue.put_nowait, b"")


class PipeConnection:
    """The input and output of one process in a sandbox. It implements `ShellConnection`."""

    def __init__(self, reader: _PipeReader, writer: asyncio.WriteTransport):
        self._reader = reader
        self._writer = writer
        self._buffer = b""  # what `receive_exactly` has read but not yet returned
        self.is_closed = False

    @classmethod
    async def open(cls, stdin: Path, stdout: Path, launch: Callable[[], Awaitable[None]]) -> "PipeConnection":
        """Make two named pipes, and connect to the process that `launch` starts.

        That process must open both pipes, and then print one byte.
        """
        held_open = {}
        for pipe in (stdin, stdout):
            os.mkfifo(pipe, 0o600)
            # Holding both ends lets either side open the pipe without waiting for the other.
            held_open[pipe] = os.open(pipe, os.O_RDWR)
        reader = _PipeReader(os.open(stdout, os.O_RDONLY))
        try:
            await launch()
            while await reader.next_chunk() is None:
                pass
            loop = asyncio.get_running_loop()
            writer, _ = await loop.connect_write_pipe(asyncio.Protocol, stdin.open("wb", buffering=0))
        finally:
            for pipe, descriptor in held_open.items():
                os.close(descriptor)
                pipe.unlink()
        return cls(reader, writer)

    def send(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def drain(self) -> None:
        """Wait until the process has read nearly all that was sent."""
        while self._writer.get_write_buffer_size() > _MAX_UNSENT_BYTES:
            await asyncio.sleep(0.002)

    async def receive(self) -> bytes:
        """Wait for some output. An empty result means that the process has gone."""
        while (chunk := await self._reader.next_chunk()) is None:
            # A background job may hold the output open, but only the shell reads the input.
            if self._writer.is_closing():
                return b""
        return chunk

    async def receive_exactly(self, size: int) -> bytes:
        """Return `size` bytes of output, or raise `EOFError` if the process ends first."""
        while len(self._buffer) < size:
            chunk = await self.receive()
            if not chunk:
                raise EOFError
            self._buffer += chunk
        data = self._buffer[:size]
        self._buffer = self._buffer[size:]
        return data

    def close(self) -> None:
        self.is_closed = True
        self._reader.discard_rest()
        if not self._writer.is_closing():
            self._writer.abort()
