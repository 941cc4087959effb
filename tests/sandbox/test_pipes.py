"""The connection to a shell."""

import asyncio
import os
from contextlib import asynccontextmanager

from autodev.sandbox.pipes import PipeConnection
from support.macos import emulate_macos


@asynccontextmanager
async def connected(folder):
    """Yields a connection, and the shell's ends of its two pipes: the one that it reads, and the one that it writes."""
    ends = []

    async def launch():
        ends.append(os.open(folder / "in", os.O_RDONLY | os.O_NONBLOCK))
        ends.append(os.open(folder / "out", os.O_WRONLY))
        os.write(ends[1], b".")

    connection = await PipeConnection.open(folder / "in", folder / "out", launch)
    yield connection, *ends
    for end in ends:
        os.close(end)
    connection.close()


def test_waiting_on_a_silent_command_never_looks_like_an_interrupt(tmp_path, monkeypatch):
    """The front ends ignore Ctrl-C while the run's task is being cancelled, as they take it for a second one."""

    async def story():
        async with connected(tmp_path) as (connection, _, shell_output):
            waiting = asyncio.ensure_future(connection.receive())
            for _ in range(100):
                await asyncio.sleep(0)
                assert not waiting.cancelling()
            os.write(shell_output, b"late")
            assert await waiting == b"late"

    monkeypatch.setattr("autodev.sandbox.pipes._LIVENESS_SECONDS", 0)  # so each turn of the loop may time out
    asyncio.run(story())


def test_input_that_waits_unread_is_not_lost_under_the_rule_of_macos(tmp_path, monkeypatch):
    async def story():
        async with connected(tmp_path) as (connection, shell_input, _):
            for part in (b"one ", b"two"):
                connection.send(part)
                for _ in range(5):
                    await asyncio.sleep(0)
            assert os.read(shell_input, 100) == b"one two"

    emulate_macos(monkeypatch)
    asyncio.run(story())
