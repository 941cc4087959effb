"""A check's result on the files as they were, kept for later runs and for other attempts.

Running a command on a version of the files: on a clean copy, once, and for the base ahead of time.
"""

import asyncio
import hashlib
import json
import os
import time
from collections.abc import AsyncIterator, Awaitable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from weakref import WeakValueDictionary

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.events import CheckStarted, Notice
from autodev.core.log import Log
from autodev.core.results import CheckRun
from autodev.sandbox.protocol import Sandbox
from autodev.verification.dependencies import Dependencies
from autodev.verification.instrument import CoverageRequest, run_instrumented
from autodev.verification.reports.report import TestReport, TestResult
from autodev.workspace.workspace import Workspace

_LIFE_SECONDS = 24 * 3600  # the key cannot hold all that a test may depend on
_turns: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()
SLOW_SECONDS = 20.0
_REPORTS_KEPT = 32


class Baseline:
    def __init__(self, folder: Path, key: object) -> None:
        self._path = folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json"
        # Attempts start together, and only the first need run the check.
        self.turn = _turns.setdefault(self._path, asyncio.Lock())

    def load(self) -> TestReport | None:
        with suppress(OSError, ValueError, TypeError):
            if not _has_expired(self._path):
                run, cases = json.loads(self._path.read_bytes())
                return TestReport(
                    CheckRun(**run), {name: TestResult(status, "", times) for name, status, times in cases}
                )
        return None

    def save(self, report: TestReport) -> None:
        """Not of a check that gave no answer, as the user is about to mend that."""
        if report.run.status not in ("passed", "failed"):
            return
        with suppress(OSError):
            self._path.parent.mkdir(0o700, exist_ok=True)
            _expire(self._path.parent)
            cases = [(name, case.status, case.times) for name, case in report.cases.items()]
            (staged := self._path.with_suffix(f".{os.getpid()}")).write_text(json.dumps([asdict(report.run), cases]))
            staged.replace(self._path)


@cache
def _expire(folder: Path) -> None:
    """Once, or a batch would read the whole folder for each of its tasks."""
    for path in filter(_has_expired, folder.iterdir()):
        path.unlink()


def _has_expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _LIFE_SECONDS


class CheckRunner:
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
        self._reports: dict[tuple[str, str, bool], TestReport] = {}
        self._baselines: dict[str, tuple[asyncio.Task[TestReport], float]] = {}
        self._announced: set[str] = set()
        self._one_baseline = asyncio.Lock()

    def start_baseline(self, command: str, watch: CoverageRequest | None) -> None:
        if command not in self._baselines:
            self._baselines[command] = asyncio.create_task(self._baseline(command, watch)), time.monotonic()

    async def is_slow(self, command: str) -> bool:
        """By its baseline, which need not have ended."""
        task, started = self._baselines[command]
        self._announce(command)
        await asyncio.wait([task], timeout=max(started + SLOW_SECONDS - time.monotonic(), 0))
        return not task.done() or task.result().run.seconds > SLOW_SECONDS

    def baseline(self, command: str) -> Awaitable[TestReport]:
        return asyncio.shield(self._baselines[command][0])

    async def run(
        self, command: str, tree: str, copy: str, watch: CoverageRequest | None = None, again: bool = False
    ) -> TestReport:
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
        tasks: Sequence[asyncio.Task[TestReport]] = [task for task, _ in self._baselines.values()]
        for task in tasks:
            task.cancel()
        await shielded(asyncio.gather(*tasks, return_exceptions=True))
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

    async def _baseline(self, command: str, watch: CoverageRequest | None) -> TestReport:
        workspace = self.workspace
        key = [workspace.base, command, self._output_bytes, await run_in_thread(workspace.environment_key)]
        async with self._one_baseline, (stored := Baseline(self._cache, key)).turn:
            if not watch and (report := await run_in_thread(stored.load)) and report.run.seconds < self._timeout:
                self.from_cache.add(command)
                await workspace.prepare_clean_copy()
                return report
            report = await self._run(command, workspace.base, watch)
            if self._log.mask(names := "\n".join(report.cases)) == names:  # a test's name may hold a secret
                await run_in_thread(stored.save, report)
            return report

    async def _run(self, command: str, tree: str, watch: CoverageRequest | None) -> TestReport:
        async with self.open(tree) as sandbox:
            report, _ = await run_instrumented(sandbox, command, self._timeout, self._output_bytes, watch)
            incidents = "".join(f"\n[{incident}]" for incident in await sandbox.drain_limit_notices(look_now=True))
        return replace(report, run=replace(report.run, output=self._log.mask(report.run.output + incidents)))
