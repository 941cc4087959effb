"""How a person steers a run while it works. Left alone, it changes nothing."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from autodev.conversation.toolset import Command
from autodev.tools.base import ExternalTool, ToolOutput
from autodev.tools.registry import EDITORS

_KILLED = "The user interrupted this command, and all that it started was killed. Do not simply run it again."
_ABANDONED = "The user interrupted the wait for this call, which may still take effect. Do not simply make it again."
_DECLINED = "Nothing ran, as the user declined this command. Find another way, or stop and say why you need it."
_ONLY_PLANNING = "Nothing ran, as the user has not agreed to a plan yet."


class CommandInterrupted(Exception):
    """Says what became of the command."""


@dataclass
class UserControls:
    is_conversation: bool = False  # an answer that changes no file is then a whole answer, with nothing to check
    planning: bool = False  # the agents may change nothing, and end with a plan
    confirm: Callable[[Command], Awaitable[bool]] | None = None  # asked before a command that may change something
    messages: list[str] = field(default_factory=list)  # for the next step
    _running: set[asyncio.Timeout] = field(default_factory=set)

    def take_messages(self) -> list[str]:
        taken, self.messages = self.messages, []
        return taken

    def interrupt(self) -> None:
        """Ends the command that is running or waiting to be confirmed, and not the run."""
        for timer in self._running:
            if not timer.expired():
                timer.reschedule(0)

    async def run_with_controls(self, command: Command, run: Callable[[Command], Awaitable[ToolOutput]]) -> ToolOutput:
        is_outside = isinstance(command.tool, ExternalTool)
        if self.planning and (is_outside or command.is_push):  # no copy could take these back
            return ToolOutput(_ONLY_PLANNING, failed=True, refused=True)
        if self.confirm and command.may_change:
            async with self._interruptible(_DECLINED):
                if not await self.confirm(command):
                    return ToolOutput(_DECLINED, failed=True, refused=True)
        if command.tool.name in EDITORS or command.is_push:
            return await run(command)  # cut short, these would leave half a file, or hide a push that took place
        async with self._interruptible(_ABANDONED if is_outside else _KILLED):
            return await run(command)

    @asynccontextmanager
    async def _interruptible(self, consequence: str) -> AsyncIterator[None]:
        self._running.add(timer := asyncio.timeout(None))
        try:
            async with timer:
                yield
        except TimeoutError:
            if not timer.expired():
                raise
            raise CommandInterrupted(consequence) from None
        finally:
            self._running.discard(timer)
