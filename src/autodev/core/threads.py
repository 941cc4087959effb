"""Work that a cancellation must not cut short."""

import asyncio
from collections.abc import Awaitable, Callable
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


async def to_the_end(work: Awaitable[T]) -> T:
    """A cancellation takes effect only once `work` is done."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """A thread cannot be cancelled, and clean-up must not race with it."""
    return await to_the_end(asyncio.to_thread(work, *args, **kwargs))
