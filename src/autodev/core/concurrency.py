"""Work that a cancellation must not cut short.

Running a program on the host, so that a cancellation ends it.
"""

import asyncio
import os
import signal
import subprocess
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")
_cancelled = WeakSet[asyncio.Future[Any]]()


def cancel_once(task: asyncio.Future[Any] | None) -> None:
    """A second cancellation would cut short the saving of the work. `cancelling()` would count timeouts too."""
    if task and task not in _cancelled:
        _cancelled.add(task)
        task.cancel()


async def shielded(work: Awaitable[T]) -> T:
    """A cancellation takes effect only once `work` is done."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


async def run_in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A thread cannot be cancelled, and clean-up must not race with it."""
    return await shielded(asyncio.to_thread(work, *args, **kwargs))


async def run_program(command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]) -> tuple[int, str]:
    """Returns its exit code, and the end of its output."""
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = await asyncio.create_subprocess_exec(
        *command,
        cwd=folder,
        env=environment,
        start_new_session=True,
        **streams,  # type: ignore[arg-type]
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    return await process.wait(), output[-1000:].decode(errors="replace").strip()
