"""Tasks, threads and child processes that behave well when a run is cancelled."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any, ParamSpec, TypeVar
from weakref import WeakSet

P = ParamSpec("P")
T = TypeVar("T")
_cancelled = WeakSet[asyncio.Future[Any]]()


def cancel_once(task: asyncio.Future[Any] | None) -> None:
    """Cancel a task unless this has cancelled it before, as a second cancellation would cut short its clean-up.

    `Task.cancelling()` cannot tell that, because it counts timeouts too.
    """
    if task and task not in _cancelled:
        _cancelled.add(task)
        task.cancel()


async def shielded(work: Awaitable[T]) -> T:
    """Await `work`. A cancellation takes effect only once it is done."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


async def run_in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Run a blocking function in a thread. A cancellation waits for it, so that clean-up cannot race with it."""
    return await shielded(asyncio.to_thread(work, *args, **kwargs))


async def gather_or_cancel(*work: Awaitable[T]) -> list[T]:
    """Await several things at once. If one fails, the others are cancelled and waited for, and its error is raised."""
    tasks = [asyncio.ensure_future(item) for item in work]
    if not tasks:
        return []
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        for task in done:
            task.result()
        return [task.result() for task in tasks]
    finally:
        for task in tasks:
            task.cancel()
        await shielded(asyncio.gather(*tasks, return_exceptions=True))


def start_task(stack: AsyncExitStack, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start `work` in the background. When `stack` closes, the task is cancelled and waited for."""
    task = asyncio.create_task(work)

    async def stop() -> None:
        task.cancel()
        await shielded(asyncio.gather(task, return_exceptions=True))

    stack.push_async_callback(stop)
    return task


async def start_process(*command: str | Path, **options: Any) -> asyncio.subprocess.Process:
    """Start a child process. A cancellation meanwhile takes effect at the caller's next `await`, which can clean up.

    Left to itself, asyncio kills a process whose start is cancelled, and then waits for its pipes to close. A child
    of that process, such as bubblewrap's, can hold them open for ever.
    """
    starting = asyncio.ensure_future(asyncio.create_subprocess_exec(*command, **options))
    try:
        return await shielded(starting)
    except asyncio.CancelledError:
        task = asyncio.current_task()
        assert task
        # This raises the same cancellation again later, without counting it twice.
        task.uncancel()
        task.cancel()
        return starting.result()


async def run_program(command: Sequence[str | Path], folder: Path, environment: Mapping[str, str]) -> tuple[int, str]:
    """Run a program on the host, and return its exit code and the end of its output. A cancellation kills it."""
    process = await start_process(
        *command,
        cwd=folder,
        env=environment,
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    try:
        output, _ = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        raise
    return await process.wait(), output[-1000:].decode(errors="replace").strip()
