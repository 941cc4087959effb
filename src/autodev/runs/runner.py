"""One stretch of a run, from its start or a resume until it stops."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress

from autodev.conversation.controls import UserControls
from autodev.conversation.loop import ConversationLoop
from autodev.conversation.loose_ends import has_unsaved_work
from autodev.conversation.model_client import ModelClient
from autodev.conversation.scheduler import Scheduler
from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.errors import AutoDevError, LimitReached, ModelError, ToolError, to_user_error
from autodev.core.events import Notice, RunFinished, Snapshot
from autodev.core.log import Log
from autodev.core.masking import secret_values
from autodev.core.results import NOT_CHECKED, StopReason, Verdict, VerdictResult
from autodev.core.text import join_limited
from autodev.retrieval.retriever import Retriever
from autodev.runs.agents import Team, output_bytes
from autodev.runs.host import Ask, ExternalTools, RunHostServices
from autodev.store import scratch
from autodev.store.record import RunRecord
from autodev.verification.dependencies import Dependencies
from autodev.verification.verifier import Verifier
from autodev.workspace.workspace import Workspace


class Runner:
    def __init__(
        self,
        record: RunRecord,
        log: Log,
        workspace: Workspace,
        dependencies: Dependencies,
        callers: Mapping[str, ModelClient],
        tools: ExternalTools,
        ask: Ask,
        steering: UserControls,
    ) -> None:
        self._record = record
        self._log = log
        self._workspace = workspace
        self._callers = callers
        self._tools = tools
        self._ask = ask
        self._steering = steering
        least = min(output_bytes(callers[agent.name]) for agent in record.settings.agents)
        objective, cache = record.started.objective, record.stored.home / "baselines"
        self.verifier = Verifier(workspace, dependencies, record.settings, objective, least, log, cache)
        self._retriever = Retriever(workspace.trees, workspace.repository, record.stored.home / "indexes")
        self._latest = record.snapshot
        self._snapshotting = asyncio.Lock()
        self._noticed: set[str] = set()

    async def carry_out(self) -> RunFinished:
        reason, judgement, message, report = StopReason.FINISHED, NOT_CHECKED, None, ""
        try:
            try:
                report = await self._converse()
            except (ModelError, LimitReached) as error:
                reason, message = error.reason, str(error)
            finally:
                tree = await shielded(self._keep_work())
            if tree == self._workspace.base and self._steering.is_conversation:
                judgement = VerdictResult(Verdict.UNVERIFIED, "The patch is empty, so no check was run.")
            elif reason is not StopReason.MODEL_ERROR or tree != self._workspace.base:
                checked = (await self.verifier.verify(tree)).judgement
                scratch.check_disk(self._record.stored)
                judgement = checked
        except asyncio.CancelledError:
            reason = StopReason.INTERRUPTED
        except Exception as error:
            # Whoever left the run alone still gets its work and a result.
            failure = to_user_error(error)
            reason, message = failure.reason, str(failure)
        with suppress(asyncio.CancelledError):
            await self.verifier.trials.stop()
        return RunFinished(reason, judgement, message, report)

    async def _converse(self) -> str:
        settings, workspace = self._record.settings, self._workspace
        async with AsyncExitStack() as stack:
            stack.callback(self._retriever.close)
            copy = workspace.as_mounted(await stack.enter_async_context(workspace.open()), self._snapshot)
            host = RunHostServices(self._record, self._log, copy, self._ask)
            stack.push_async_callback(lambda: shielded(self._keep_commits(host)))
            tools = await self._tools.open(stack, workspace.repository)
            team = Team(host, workspace, self.verifier, self._retriever, self._callers, tools, self._steering)
            agents = await team.gather(stack)
            # Without a sandbox, the checks would share ports and files with the agents' commands.
            if copy.sandbox.confined:
                await self.verifier.start_baselines(workspace.base)
            scheduler = Scheduler(settings.agents, settings.scheduler)
            return await ConversationLoop(agents, scheduler, self._steering, self._log).converse()

    async def _keep_commits(self, host: RunHostServices) -> None:
        # Whatever is ending the run may have taken the sandbox or the disk with it, and that is the error to report.
        with suppress(AutoDevError, OSError):
            try:
                await host.keep_commits()
            except ToolError as error:
                self._log.append(Notice(f"The agents' commits are not kept, but their changes are. {error}"))

    async def _keep_work(self) -> str:
        """The sandbox is gone by now, so nothing changes the files after this snapshot."""
        if scratch.is_disk_full(self._record.stored):
            await self.verifier.trials.stop()
            self._workspace.drop_clean_copies()
        scratch.free_disk(self._record.stored)
        await self._workspace.save(tree := await self._snapshot())
        if ignored := await self._workspace.ignored_work():
            self._log.append(Notice(f"Left out of the patch, as ignored or generated: {join_limited(ignored)}."))
        if secrets := secret_values(self._record.settings):
            patch = (await run_in_thread(self._workspace.readable_patch, tree)).decode(errors="replace")
            if leaked := {name for value, name in secrets.items() if value in patch}:
                self._log.append(
                    Notice(f"The patch holds the value of {join_limited(sorted(leaked))}. Do not share it.")
                )
        return tree

    async def _snapshot(self) -> str:
        async with self._snapshotting:
            step, tree = self._log.steps, await self._workspace.snapshot()
        if (step, tree) != (self._latest.step, self._latest.tree) or has_unsaved_work(self._log.events):
            self._log.append(snapshot := Snapshot(step, tree))
            self._latest = snapshot
        for shortcoming in (*self._workspace.shortcomings(), *self._retriever.shortcomings):
            if shortcoming not in self._noticed:
                self._noticed.add(shortcoming)
                self._log.append(Notice(shortcoming))
        return tree
