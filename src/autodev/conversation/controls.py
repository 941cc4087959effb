"""How a user controls a run while it works: messages, interrupts, confirmation and planning."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from autodev.conversation.toolset import Command
from autodev.tools.base import ExternalTool, ToolOutput

_KILLED = "The user interrupted this command, and all that it started was killed. Do not simply run it again."
_ABANDONED = "The user interrupted the wait for this call, which may still take effect. Do not simply make it again."
_DECLINED = "Nothing ran, as the user declined this command. Find another way, or stop and say why you need it."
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

    async def run_with_controls(self, command: Command, run: Callable[[Command], Awaitable[ToolOutput]]) -> ToolOutput:
        """Call `run` on a command, unless planning or the user forbids it. An interrupt raises `CommandInterrupted`."""
        is_external = isinstance(command.tool, ExternalTool)
        if self.planning and (is_external or command.publishes):
            # Other commands can run, as their changes are made in a copy and thrown away.
            return ToolOutput(_ONLY_PLANNING, failed=True, refused=True)
        if self.confirm and command.may_change:
            async with self._interruptible(_DECLINED):
                if not await self.confirm(command):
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
