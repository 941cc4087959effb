"""Running one agent's commands, within its permissions, and logging what comes of each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from autodev.conversation.controls import CommandInterrupted, UserControls
from autodev.conversation.summarizer import Summarizer
from autodev.conversation.toolset import Command, InvalidCommand
from autodev.core.errors import ToolError
from autodev.core.events import CommandFinished, CommandStarted
from autodev.core.log import Log
from autodev.core.text import replace_surrogates
from autodev.sandbox.output import Output
from autodev.tools.base import ToolContext, ToolOutput
from autodev.tools.output import outcome_of, with_problems
from autodev.workspace.restricted import RestrictedCopy

HELD_BACK = "did not run, as a command before it did not. Read why."
_BRIEF_SECONDS = 0.02  # too little to have hit a limit, so no time is spent on looking


@dataclass(frozen=True)
class Executor:
    agent: str
    bench: ToolContext
    side: RestrictedCopy | None  # where an agent with restrictions works
    summarizer: Summarizer | None
    steering: UserControls
    log: Log

    async def execute(self, commands: Sequence[Command | InvalidCommand]) -> None:
        """Those of one reply, in order."""
        was_refused = was_interrupted = False
        for command in commands:
            if isinstance(command, InvalidCommand):
                outcome = ToolOutput(command.reason, failed=True, refused=True)
            elif was_interrupted or (was_refused and command.tool.name in ("stop", "handoff")):
                outcome = ToolOutput(f"{command.tool.name} {HELD_BACK}", True)
            else:
                outcome, was_interrupted = await self._run(command)
            was_refused |= outcome.refused
            identity, text = (self.log.steps, self.agent, command.call_id), replace_surrogates(outcome.text)
            self.log.append(
                CommandFinished(*identity, text, outcome.failed, outcome.images, outcome.stop, outcome.hands_off)
            )

    async def _run(self, command: Command) -> tuple[ToolOutput, bool]:
        """With whether the user interrupted it."""
        notes = await self.side.sync_in() if self.side else []
        self.log.append(
            CommandStarted(self.log.steps, self.agent, command.call_id, command.tool.name, command.arguments)
        )
        started, was_interrupted = time.monotonic(), False
        try:
            outcome = await self.steering.run_with_controls(command, self._attempt)
        except CommandInterrupted as interruption:
            printed, self.bench.shell.cut_off = self.bench.shell.cut_off, Output()
            outcome, was_interrupted = await outcome_of(self.bench, str(interruption), printed, True, True), True
        notes += await self.bench.sandbox.drain_limit_notices(
            outcome.failed or time.monotonic() - started > _BRIEF_SECONDS
        )
        if self.side and not command.tool.reads_only:
            notes += await self.side.hand_in()
        if self.summarizer and outcome.uncut:
            outcome = await self.summarizer.shorten(command, outcome, self.bench.output_bytes)
        if notes:
            outcome = replace(outcome, text="\n".join([*(f"[{note}]" for note in notes), outcome.text]), failed=True)
        return outcome, was_interrupted

    async def _attempt(self, command: Command) -> ToolOutput:
        try:
            return await with_problems(self.bench, await command.tool.action(self.bench, **command.arguments))
        except ToolError as error:
            return ToolOutput(str(error), failed=True, refused=True)
        except OSError as error:
            return ToolOutput(f"{command.tool.name} could not use that file: {error}.", failed=True, refused=True)
