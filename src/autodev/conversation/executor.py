"""Running one agent's commands, within its permissions, and logging the result of each."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from autodev.conversation.controls import CommandInterrupted, UserControls
from autodev.conversation.summarizer import Summarizer
from autodev.conversation.toolset import Command, InvalidCommand
from autodev.core.errors import ToolError
from autodev.core.events import CommandFinished, CommandStarted
from autodev.core.log import Log
from autodev.core.text import replace_surrogates
from autodev.sandbox.output import Output
from autodev.tools.base import ToolContext, ToolOutput
from autodev.tools.diagnostics import EditDiagnostics
from autodev.tools.output import format_output
from autodev.tools.shell_edits import ShellEdits
from autodev.workspace.restricted import RestrictedCopy

SKIPPED = "did not run, as a command before it did not. Read why."
_QUICK_SECONDS = 0.02  # a command this quick has not hit a resource limit, so the sandbox is not polled for one


@dataclass(frozen=True)
class Executor:
    """Runs the commands of one agent."""

    agent: str
    ctx: ToolContext
    restricted_copy: RestrictedCopy | None  # where an agent with restricted permissions works
    diagnostics: EditDiagnostics
    shell_edits: ShellEdits
    summarizer: Summarizer | None
    controls: UserControls
    log: Log

    async def execute(self, commands: Sequence[Command | InvalidCommand]) -> None:
        """Run the commands of one reply, in order. Each gets a result in the log, whether it ran or not."""
        any_refused = False
        interrupted = False
        for command in commands:
            if isinstance(command, InvalidCommand):
                output = ToolOutput(command.reason, failed=True, refused=True)
            elif interrupted or (any_refused and command.tool.ends_turn):
                output = ToolOutput(f"{command.tool.name} {SKIPPED}", failed=True)
            else:
                output, interrupted = await self._run(command)
            any_refused = any_refused or output.refused
            self._log_result(command.call_id, output)

    async def _run(self, command: Command) -> tuple[ToolOutput, bool]:
        """Run one command. Return its output, and whether the user interrupted it."""
        warnings = await self.restricted_copy.sync_in() if self.restricted_copy else []
        self.log.append(
            CommandStarted(self.log.steps, self.agent, command.call_id, command.tool.name, command.arguments)
        )
        started = time.monotonic()
        interrupted = False
        try:
            log_result = partial(self._log_result, command.call_id)
            output = await self.controls.run_with_controls(command, self._call_tool, log_result)
        except CommandInterrupted as interruption:
            interrupted = True
            output = await self._output_so_far(str(interruption))

        may_have_hit_limit = output.failed or time.monotonic() - started > _QUICK_SECONDS
        warnings += await self.ctx.sandbox.drain_limit_notices(may_have_hit_limit)
        if self.restricted_copy and not command.tool.reads_only:
            warnings += await self.restricted_copy.sync_out()
        if self.summarizer and output.full_output:
            output = await self.summarizer.shorten(command, output, self.ctx.output.max_bytes)
        if warnings:
            lines = [f"[{warning}]" for warning in warnings]
            output = replace(output, text="\n".join([*lines, output.text]), failed=True)
        return output, interrupted

    async def _call_tool(self, command: Command) -> ToolOutput:
        """Call a command's tool, and add any syntax or lint errors that its edits introduced."""
        started_ns = time.time_ns()
        try:
            output = await command.tool.action(self.ctx, **command.arguments)
            edits = list(output.edits)
            if command.tool.shell_argument:
                edits += await self.shell_edits.find(command.arguments[command.tool.shell_argument], started_ns)
            for edit in edits:
                self.shell_edits.remember(edit)
                if errors := await self.diagnostics.new_errors(edit):
                    output = replace(output, text=f"{output.text}\n{errors}")
        except ToolError as error:
            return ToolOutput(str(error), failed=True, refused=True)
        except OSError as error:
            return ToolOutput(f"{command.tool.name} could not use that file: {error}.", failed=True, refused=True)
        return output

    async def _output_so_far(self, status: str) -> ToolOutput:
        """Return what an interrupted shell command had printed."""
        printed = self.ctx.shell.cancelled_output
        self.ctx.shell.cancelled_output = Output()
        return await format_output(self.ctx, status, printed, failed=True, verbatim=True)

    def _log_result(self, call_id: str | None, output: ToolOutput) -> None:
        self.log.append(
            CommandFinished(
                step=self.log.steps,
                agent=self.agent,
                call_id=call_id,
                output=replace_surrogates(output.text),
                failed=output.failed,
                images=output.images,
                asks_to_stop=output.asks_to_stop,
                hands_off=output.hands_off,
            )
        )
