"""Recording the team's work in the log: a snapshot after each step, and the final patch."""

import asyncio

from autodev.core.concurrency import run_in_thread
from autodev.core.events import Notice, Snapshot
from autodev.core.log import Log
from autodev.core.masking import leaked_variables, secret_values
from autodev.core.system import is_disk_full
from autodev.core.text import join_limited
from autodev.retrieval.retriever import Retriever
from autodev.store import scratch
from autodev.store.record import RunRecord
from autodev.verification.verifier import Verifier
from autodev.workspace.workspace import Workspace


class WorkRecorder:
    """Takes snapshots of the team's copy, and tells the user of anything that they leave out."""

    def __init__(
        self, record: RunRecord, log: Log, workspace: Workspace, verifier: Verifier, retriever: Retriever
    ) -> None:
        self._record = record
        self._log = log
        self._workspace = workspace
        self._verifier = verifier
        self._retriever = retriever
        self._latest = record.last_snapshot
        self._lock = asyncio.Lock()
        self._warnings_given: set[str] = set()

    async def snapshot(self) -> str:
        """Record the files as they are, and return the id of their git tree."""
        return await self._record_files(quick=False)

    async def snapshot_between_steps(self) -> str:
        """Record the files after a step, the quick way. Before the first step they are as the log has them."""
        if self._log.steps == 0:
            self._log_warnings()
            return self._latest.tree
        return await self._record_files(quick=True)

    async def _record_files(self, *, quick: bool) -> str:
        async with self._lock:
            step = self._log.steps
            tree = await self._workspace.snapshot(quick=quick)
        if (step, tree) != (self._latest.step, self._latest.tree) or self._record.has_unsaved_work:
            snapshot = Snapshot(step, tree)
            self._log.append(snapshot)
            self._latest = snapshot
        self._log_warnings()
        return tree

    def _log_warnings(self) -> None:
        for warning in (*self._workspace.warnings(), *self._retriever.warnings):
            if warning not in self._warnings_given:
                self._warnings_given.add(warning)
                self._log.append(Notice(warning))

    async def save_work(self) -> str:
        """Take the last snapshot, and return its tree. The sandbox must be closed, so that no file changes later."""
        directory = self._record.directory
        if is_disk_full(directory.scratch):
            await self._verifier.check_runner.stop()
            self._workspace.drop_clean_copies()
        scratch.free_disk(directory)
        tree = await self.snapshot()
        await self._workspace.save(tree)
        if ignored := await self._workspace.ignored_work():
            self._log.append(Notice(f"Left out of the patch, as ignored or generated: {join_limited(ignored)}."))
        if secrets := secret_values(self._record.settings):
            patch = await run_in_thread(self._workspace.readable_patch, tree)
            if leaked := leaked_variables(patch.decode(errors="replace"), secrets):
                self._log.append(Notice(f"The patch holds the value of {join_limited(leaked)}. Do not share it."))
        return tree
