"""What every command that calls a model needs: a request made of its flags, and an event loop that signals stop."""

import asyncio
import signal
from collections.abc import Awaitable
from typing import Any, TypeVar

import click

from autodev.core.concurrency import cancel_once
from autodev.core.errors import UsageError
from autodev.runs.request import RunRequest

T = TypeVar("T")


def request_from_flags(flags: dict[str, Any], message: str = "") -> RunRequest:
    """Make a request of a command's flags. Each but --attach and --config must be named after a field of `Settings`."""
    settings = dict(flags)
    attachments = settings.pop("attachments", ())
    config = settings.pop("config")
    models = set(settings.pop("model", ()))
    if len(models) > 1:
        raise UsageError(f"Several models need an attempt each: autodev run --attempts {len(models)}. Or give one.")
    if models:
        settings["model"] = models.pop()
    overrides = {name: value for name, value in settings.items() if value not in (None, ())}
    return RunRequest(message, attachments, overrides, config)


def run_until_signal(work: Awaitable[T]) -> T:
    """Run `work` in a new event loop. Ctrl-C, SIGTERM or a closed terminal cancels it, so that it can save its work."""
    try:
        return asyncio.run(_cancel_on_signal(work))
    except asyncio.CancelledError:
        raise click.Abort from None


async def _cancel_on_signal(work: Awaitable[T]) -> T:
    task = asyncio.ensure_future(work)
    signals = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # under nohup, it must stay ignored
        signals.append(signal.SIGHUP)
    for number in signals:
        asyncio.get_running_loop().add_signal_handler(number, cancel_once, task)
    return await task
