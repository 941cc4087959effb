"""How a person steers a run while it works. Left alone, it changes nothing."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from autodev.conversation.offer import Command
from autodev.tools.library import EDITORS
from autodev.tools.tool import Outcome, OutsideTool

INTERRUPTED = "The user interrupted this command, and all that it started was killed. Do not simply run it again."
_DECLINED = "Nothing ran, as the user declined this command. Find another way, or stop and say why you need it."
_ONLY_PLANNING = "Nothing ran, as the user has not agreed to a plan yet."


@dataclass
class Steering:
    is_conversation: bool = False  # an answer that changes no file is then a whole answer, with nothing to check
    planning: bool = False  # the agents may change nothing, and end with a plan
    confirm: Callable[[Command], Awaitable[bool]] | None = None  # asked before a command that may change something
    messages: list[str] = field(default_factory=list)  # for the next step
    _running: set[asyncio.Timeout] = field(default_factory=set)

    def take_messages(self) -> list[str]:
        taken, self.messages = self.messages, []
        return taken

    def interrupt(self) -> bool:
        """Ends the command that is running, and not the run. False if there is none."""
        for timer in self._running:
            if not timer.expired():
                timer.reschedule(0)
        return bool(self._running)

    async def oversee(self, command: Command, run: Callable[[Command], Awaitable[Outcome]]) -> Outcome:
        if command.may_change:
            # No copy could take these back.
            if self.planning and (isinstance(command.tool, OutsideTool) or command.is_push):
                return Outcome(_ONLY_PLANNING, failed=True, refused=True)
            if self.confirm and not await self.confirm(command):
                return Outcome(_DECLINED, failed=True, refused=True)
        if command.tool.name in EDITORS or command.is_push:
            return await run(command)  # cut short, these would leave half a file, or hide a push that took place
        self._running.add(timer := asyncio.timeout(None))
        try:
            async with timer:
                return await run(command)
        except TimeoutError:
            return Outcome(INTERRUPTED, failed=True, refused=True)
        finally:
            self._running.discard(timer)
