"""How a user controls a run while it works: messages, interrupts, confirmation and planning."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from autodev.conversation.toolset import Command
from autodev.tools.base import ExternalTool, ToolOutput

T = TypeVar("T")
_KILLED = "The user interrupted this command, and all that it started was killed. Do not simply run it again."
_ABANDONED = "The user interrupted the wait for this call, which may still take effect. Do not simply make it again."
_DECLINED = "Nothing ran, as the user declined this command. Find another way, or stop and say why you need it."
_NOT_CONFIRMED = "This command did not run. The user stopped the run when they were asked to confirm it."
_ONLY_PLANNING = "Nothing ran, as the user has not agreed to a plan yet."


class CommandInterrupted(Exception):
    """The user interrupted a command. The message tells the model what became of it."""


@dataclass
class UserControls:
    """What a front end can do to a live run. With its default values, it changes nothing."""

    is_conversation: bool = False  # an answer that changes no file is then a whole answer, with nothing to check
    planning: bool = False  # the agents may change nothing, and end with a plan
    confirm: Callable[[Command], Awaitable[bool]] | None = None  # asked before a command that may change something
    messages: list[str] = field(default_factory=list)  # from the user, for the next step
    waited_seconds: float = 0  # for the user's answers, which does not count against the time limit
    _timeouts: set[asyncio.Timeout] = field(default_factory=set)  # one around each command that can be interrupted

    def take_messages(self) -> list[str]:
        """Return the waiting messages, and forget them."""
        messages = self.messages
        self.messages = []
        return messages

    def interrupt(self) -> None:
        """End the command that is running or waiting to be confirmed. The run goes on."""
        for timeout in self._timeouts:
            if not timeout.expired():
                timeout.reschedule(0)

    async def wait_for_user(self, answer: Awaitable[T]) -> T:
        """Return the user's answer, and add the time that it took to `waited_seconds`."""
        started = time.monotonic()
        try:
            return await answer
        finally:
            self.waited_seconds += time.monotonic() - started

    async def run_with_controls(
        self,
        command: Command,
        run: Callable[[Command], Awaitable[ToolOutput]],
        log_result: Callable[[ToolOutput], None],
    ) -> ToolOutput:
        """Call `run` on a command, unless planning or the user forbids it. An interrupt raises `CommandInterrupted`.

        If the whole run is stopped while the user is being asked, `log_result` records that the command did not run.
        """
        is_external = isinstance(command.tool, ExternalTool)
        if self.planning and (is_external or command.publishes):
            # Other commands can run, as their changes are made in a copy and thrown away.
            return ToolOutput(_ONLY_PLANNING, failed=True, refused=True)
        if self.confirm and command.may_change:
            try:
                async with self._interruptible(_DECLINED):
                    is_confirmed = await self.wait_for_user(self.confirm(command))
            except asyncio.CancelledError:
                log_result(ToolOutput(_NOT_CONFIRMED, failed=True, refused=True))
                raise
            if not is_confirmed:
                return ToolOutput(_DECLINED, failed=True, refused=True)
        # Interrupting a push could hide that it took place.
        if command.publishes or not command.tool.interruptible:
            return await run(command)
        async with self._interruptible(_ABANDONED if is_external else _KILLED):
            return await run(command)

    @asynccontextmanager
    async def _interruptible(self, message: str) -> AsyncIterator[None]:
        """Let `interrupt` cancel the block, which then raises `CommandInterrupted` with `message`."""
        timeout = asyncio.timeout(None)
        self._timeouts.add(timeout)
        try:
            async with timeout:
                yield
        except TimeoutError:
            if not timeout.expired():
                raise
            raise CommandInterrupted(message) from None
        finally:
            self._timeouts.discard(timeout)
