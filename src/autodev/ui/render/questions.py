"""Putting an agent's question to the person at the terminal."""

import asyncio
import os
import sys
import termios
from contextlib import suppress

from autodev.ui.render.terminal import Line, print_lines

_PATIENCE_MINUTES = 5
_LINE_BYTES = 4096


def someone_is_there() -> bool:
    """A job in the background would be stopped if it read the terminal."""
    with suppress(OSError):
        return sys.stderr.isatty() and os.tcgetpgrp(0) == os.getpgrp()
    return False


async def put_question(question: str) -> str | None:
    """None if nobody answers in time."""
    termios.tcflush(0, termios.TCIFLUSH)  # what was typed earlier is no answer to this
    hint = f"Type an answer, or press Enter to let the agent decide. It goes on after {_PATIENCE_MINUTES} minutes."
    print_lines([Line(question, "bold"), Line(hint, "dim")], err=True)
    loop, typed = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, typed.set)
    try:
        await asyncio.wait_for(typed.wait(), 60 * _PATIENCE_MINUTES)
        return os.read(0, _LINE_BYTES).decode(errors="replace").strip()
    except OSError:  # the time is up, or the terminal is gone
        return None
    finally:
        loop.remove_reader(0)
