"""Running a command on a version of the files: on a clean copy, once, and for the base ahead of time."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from autodev.core.events import CheckStarted, Notice
from autodev.core.log import Log
from autodev.core.threads import in_thread, to_the_end
from autodev.sandbox.protocol import Sandbox
from autodev.verify.baselines import Baseline
from autodev.verify.dependencies import Dependencies
from autodev.verify.probing import Watch, run_probed
from autodev.verify.reports.report import Report
from autodev.workspace.workspace import Workspace

SLOW_SECONDS = 20.0
_REPORTS_KEPT = 32


class Trials:
    def __init__(
        self, workspace: Workspace, dependencies: Dependencies, timeout: float, output_bytes: int, log: Log, cache: Path
    ) -> None:
        self.workspace = workspace
        self.from_cache: set[str] = set()  # commands whose baseline an earlier run made
        self._dependencies = dependencies
        self._timeout = timeout
        self._output_bytes = output_bytes
        self._log = log
        self._cache = cache
        self._reports: dict[tuple[str, str, bool], Report] = {}
        self._baselines: dict[str, tuple[asyncio.Task[Report], float]] = {}
        self._announced: set[str] = set()
        self._one_baseline = asyncio.Lock()

    def start_baseline(self, command: str, watch: Watch | None) -> None:
        if command not in self._baselines:
            self._baselines[command] = asyncio.create_task(self._baseline(command, watch)), time.monotonic()

    async def is_slow(self, command: str) -> bool:
        """By its baseline, which need not have ended."""
        task, started = self._baselines[command]
        self._announce(command)
        await asyncio.wait([task], timeout=max(started + SLOW_SECONDS - time.monotonic(), 0))
        return not task.done() or task.result().run.seconds > SLOW_SECONDS

    def baseline(self, command: str) -> Awaitable[Report]:
        return asyncio.shield(self._baselines[command][0])

    async def run(self, command: str, tree: str, copy: str, watch: Watch | None = None, again: bool = False) -> Report:
        """`copy` says in words which version `tree` is."""
        if (key := (command, tree, again)) not in self._reports:
            self._log.append(CheckStarted(command, f"{copy}, again" if again else copy))
            self._reports[key] = await self._run(command, tree, watch)
            if len(self._reports) > _REPORTS_KEPT:
                del self._reports[next(iter(self._reports))]
        return self._reports[key]

    @asynccontextmanager
    async def open(self, tree: str) -> AsyncIterator[Sandbox]:
        installed = await self._dependencies.of_patch(tree, lambda text: self._log.append(Notice(text)))
        async with self.workspace.open_clean(tree, installed) as sandbox:
            yield sandbox

    def forget(self, tree: str) -> None:
        self._reports = {key: report for key, report in self._reports.items() if key[1] != tree}

    async def stop(self) -> None:
        """End what is running. What has been found is kept."""
        tasks: Sequence[asyncio.Task[Report]] = [task for task, _ in self._baselines.values()]
        for task in tasks:
            task.cancel()
        await to_the_end(asyncio.gather(*tasks, return_exceptions=True))
        self._baselines = {
            command: entry
            for command, entry in self._baselines.items()
            if not (entry[0].cancelled() or entry[0].exception())
        }

    def _announce(self, command: str) -> None:
        """Only once someone waits for it, as it would otherwise break into the agent's steps."""
        if command not in self._announced:
            self._announced.add(command)
            self._log.append(CheckStarted(command, "without the patch"))

    async def _baseline(self, command: str, watch: Watch | None) -> Report:
        workspace = self.workspace
        key = [workspace.base, command, self._output_bytes, await in_thread(workspace.surroundings)]
        async with self._one_baseline, (stored := Baseline(self._cache, key)).turn:
            if not watch and (report := await in_thread(stored.load)) and report.run.seconds < self._timeout:
                self.from_cache.add(command)
                await workspace.prepare_clean()
                return report
            report = await self._run(command, workspace.base, watch)
            if self._log.mask(names := "\n".join(report.cases)) == names:  # a test's name may hold a secret
                await in_thread(stored.save, report)
            return report

    async def _run(self, command: str, tree: str, watch: Watch | None) -> Report:
        async with self.open(tree) as sandbox:
            report, _ = await run_probed(sandbox, command, self._timeout, self._output_bytes, watch)
            incidents = "".join(f"\n[{incident}]" for incident in await sandbox.incidents(look_now=True))
        return replace(report, run=replace(report.run, output=self._log.mask(report.run.output + incidents)))
