"""The loop."""

import asyncio
from dataclasses import dataclass

from autodev.conversation.context import Context
from autodev.conversation.parser import Command, Parser, Refusal
from autodev.core.errors import ToolError
from autodev.core.events import CommandFinished, CommandStarted, Feedback, Replied
from autodev.core.log import Log
from autodev.core.outcome import StopReason
from autodev.core.text import well_formed
from autodev.models.protocol import Model, OnText
from autodev.tools.tool import Outcome, Workbench
from autodev.verify.verifier import feedback

FEEDBACK_ROUNDS = 3


@dataclass(frozen=True)
class Agent:
    name: str
    model: Model
    parser: Parser
    bench: Workbench


class Manager:
    def __init__(self, agent: Agent, log: Log, max_steps: int, on_text: OnText) -> None:
        self._agent = agent
        self._log = log
        self._max_steps = max_steps
        self._on_text = on_text
        self._context = Context()
        log.follow(self._context.read)

    async def converse(self) -> StopReason:
        while self._log.steps < self._max_steps:
            commands = await self._next_commands()
            asks_to_stop = not commands
            for command in commands:
                asks_to_stop |= (await self._execute(command)).stop
            if asks_to_stop and await self._accepts_stop():
                return StopReason.FINISHED
        return StopReason.STEP_LIMIT

    async def _next_commands(self) -> list[Command | Refusal]:
        """The last step's snapshot is taken while the model thinks."""
        snapshot = asyncio.ensure_future(self._agent.bench.snapshot())
        try:
            reply = await self._agent.model.reply(self._context.request, self._on_text)
        finally:
            await snapshot
        parsed = self._agent.parser.parse(reply)
        self._log.append(Replied(self._log.steps + 1, self._agent.name, reply, parsed.prose))
        return parsed.commands

    async def _execute(self, command: Command | Refusal) -> Outcome:
        identity = (self._log.steps, self._agent.name, command.call_id)
        if isinstance(command, Refusal):
            outcome = Outcome(command.reason, failed=True)
        else:
            self._log.append(CommandStarted(*identity, command.tool.name, command.arguments))
            outcome = await self._attempt(command)
        self._log.append(CommandFinished(*identity, well_formed(outcome.text), outcome.failed))
        return outcome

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
        if not objection or sum(isinstance(event, Feedback) for event in self._log.events) >= FEEDBACK_ROUNDS:
            return True
        self._log.append(Feedback(self._agent.name, well_formed(objection)))
        return False
