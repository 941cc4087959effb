"""The loop."""

import asyncio

from autodev.conversation.agent import Agent
from autodev.conversation.loose_ends import feedback_rounds, wants_to_stop
from autodev.conversation.parser import Command, Refusal
from autodev.conversation.stuck import StuckWatch
from autodev.core.errors import ToolError
from autodev.core.events import CommandFinished, CommandStarted, Feedback, Replied
from autodev.core.log import Log
from autodev.core.text import well_formed
from autodev.tools.tool import Outcome
from autodev.verify.verifier import feedback

FEEDBACK_ROUNDS = 3


class Manager:
    def __init__(self, agent: Agent, log: Log) -> None:
        self._agent = agent
        self._log = log
        self._stuck = StuckWatch(agent.name, log)

    async def converse(self) -> None:
        """Until the agent is done. A limit ends it with `LimitReached`."""
        while not (wants_to_stop(self._log.events) and await self._accepts_stop()):
            self._stuck.check()
            for command in await self._next_commands():
                await self._execute(command)

    async def _next_commands(self) -> list[Command | Refusal]:
        """The last step's snapshot is taken while the model thinks."""
        agent = self._agent
        snapshot = asyncio.ensure_future(agent.bench.snapshot())
        try:
            reply = await agent.reply()
        finally:
            await snapshot
        parsed, cost = agent.parser.parse(reply), agent.caller.profile.cost(reply.usage)
        self._log.append(Replied(self._log.steps + 1, agent.name, reply, parsed.prose, len(parsed.commands), cost))
        return parsed.commands

    async def _execute(self, command: Command | Refusal) -> None:
        identity = (self._log.steps, self._agent.name, command.call_id)
        if isinstance(command, Refusal):
            outcome = Outcome(command.reason, failed=True)
        else:
            self._log.append(CommandStarted(*identity, command.tool.name, command.arguments))
            outcome = await self._attempt(command)
        self._log.append(
            CommandFinished(*identity, well_formed(outcome.text), outcome.failed, outcome.images, outcome.stop)
        )

    async def _attempt(self, command: Command) -> Outcome:
        try:
            return await command.tool.action(self._agent.bench, **command.arguments)
        except ToolError as error:
            return Outcome(str(error), failed=True)
        except OSError as error:
            return Outcome(f"{command.tool.name} could not use that file: {error}.", failed=True)

    async def _accepts_stop(self) -> bool:
        bench = self._agent.bench
        objection = feedback(await bench.verifier.judge(await bench.snapshot()))
        if not objection or feedback_rounds(self._log.events) >= FEEDBACK_ROUNDS:
            return True
        self._log.append(Feedback(self._agent.name, well_formed(objection)))
        return False
