"""What every command that calls a model starts with: its flags as options, and an event loop that signals can stop."""

import asyncio
import signal
from collections.abc import Awaitable
from typing import Any, TypeVar

import click

from autodev.core.concurrency import cancel_once
from autodev.core.errors import UsageError
from autodev.runs.request import RunRequest

T = TypeVar("T")


def with_one_model(flags: dict[str, Any]) -> dict[str, Any]:
    if len(models := set(flags["model"])) > 1:
        raise UsageError(f"Several models need an attempt each: autodev run --attempts {len(models)}. Or give one.")
    return flags | {"model": models.pop() if models else None}


def options_from(message: str, flags: dict[str, Any]) -> RunRequest:
    attachments, config = flags.pop("attachments", ()), flags.pop("config")
    given = {name: value for name, value in flags.items() if value not in (None, ())}
    return RunRequest(message, attachments, given, config)


def run_until_signal(work: Awaitable[T]) -> T:
    try:
        return asyncio.run(_interruptible(work))
    except asyncio.CancelledError:
        raise click.Abort from None


async def _interruptible(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup means it
            asyncio.get_running_loop().add_signal_handler(number, cancel_once, task)
    return await task
