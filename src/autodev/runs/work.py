"""One stretch of a run, from its start or a resume until it stops."""

import asyncio

from autodev.config.rules import AgentRules
from autodev.conversation.agent import Agent
from autodev.conversation.briefing import brief, brief_again
from autodev.conversation.caller import Caller
from autodev.conversation.loose_ends import has_unsaved_work
from autodev.conversation.manager import Manager
from autodev.conversation.parser import NativeParser, Parser
from autodev.conversation.text_parser import TextParser
from autodev.core.errors import LimitReached, ModelError, explained
from autodev.core.events import Briefed, Notice, RunFinished, Snapshot
from autodev.core.log import Log
from autodev.core.outcome import NOT_CHECKED, StopReason
from autodev.core.text import listed
from autodev.core.threads import to_the_end
from autodev.runs import scratch
from autodev.runs.record import Record
from autodev.tools.documents import Documents
from autodev.tools.library import TOOLS
from autodev.tools.tool import Workbench
from autodev.verify.verifier import Verifier
from autodev.workspace.workspace import Workspace

OUTPUT_BYTES = 16_000


class Work:
    def __init__(self, record: Record, log: Log, workspace: Workspace, caller: Caller, rules: AgentRules) -> None:
        self._record = record
        self._log = log
        self._workspace = workspace
        self._caller = caller
        self._rules = rules
        settings = record.settings
        # One result may fill about an eighth of a small model's context.
        self._output_bytes = min(OUTPUT_BYTES, (caller.profile.context_tokens or 2 * OUTPUT_BYTES) // 2)
        self._verifier = Verifier(workspace, settings.checks, settings.check_timeout, self._output_bytes, log)
        self._latest = record.snapshot
        self._snapshotting = asyncio.Lock()
        self._noticed: set[str] = set()

    async def carry_out(self) -> RunFinished:
        reason, judgement, message = StopReason.FINISHED, NOT_CHECKED, None
        try:
            try:
                await self._converse()
            except (ModelError, LimitReached) as error:
                reason, message = error.reason, str(error)
            finally:
                tree = await to_the_end(self._keep_work())
            if reason is not StopReason.MODEL_ERROR or tree != self._workspace.base:
                checked = await self._verifier.judge(tree)
                scratch.check_disk(self._record.stored)
                judgement = checked
        except asyncio.CancelledError:
            reason = StopReason.INTERRUPTED
        except Exception as error:
            # Whoever left the run alone still gets its work and a result.
            failure = explained(error)
            reason, message = failure.reason, str(failure)
        return RunFinished(reason, judgement, message)

    async def _converse(self) -> None:
        name, tools = self._rules.name, [TOOLS[name] for name in self._rules.commands]
        parser: Parser = TextParser(tools) if self._rules.protocol == "text" else NativeParser(tools)
        async with self._workspace.open() as sandbox:
            bench = Workbench(
                sandbox, sandbox.shell(), Documents(sandbox), self._verifier, self._snapshot, self._output_bytes
            )
            agent = Agent(name, self._caller, parser, bench, self._log)
            await self._brief(agent)
            await Manager(agent, self._log).converse()

    async def _brief(self, agent: Agent) -> None:
        objective, work_was_lost = self._record.started.objective, has_unsaved_work(self._log.events)
        briefing = await brief(agent.name, objective, agent.parser, agent.bench, self._workspace.files)
        if not self._log.steps:
            self._log.append(briefing)
            return
        earlier = next(event for event in reversed(self._log.events) if isinstance(event, Briefed))
        if (earlier.example, [tool.name for tool in earlier.tools]) != (
            briefing.example,
            [t.name for t in briefing.tools],
        ):
            # Another preset: the history holds calls of commands that the agent no longer has.
            await agent.compactor.compact(refused=True)
            self._log.append(briefing)
        self._log.append(brief_again(agent.name, agent.bench, work_was_lost))

    async def _keep_work(self) -> str:
        """The sandbox is gone by now, so nothing changes the files after this snapshot."""
        scratch.make_room(self._record.stored)
        await self._workspace.save(tree := await self._snapshot())
        if ignored := await self._workspace.ignored_work():
            self._log.append(Notice(f"Left out of the patch, as ignored or generated: {listed(ignored)}."))
        return tree

    async def _snapshot(self) -> str:
        async with self._snapshotting:
            step, tree = self._log.steps, await self._workspace.snapshot()
        if (step, tree) != (self._latest.step, self._latest.tree) or has_unsaved_work(self._log.events):
            self._log.append(snapshot := Snapshot(step, tree))
            self._latest = snapshot
        for shortcoming in self._workspace.shortcomings():
            if shortcoming not in self._noticed:
                self._noticed.add(shortcoming)
                self._log.append(Notice(shortcoming))
        return tree
