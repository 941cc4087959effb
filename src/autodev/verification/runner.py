"""Runs a check on a version of the files, in a clean copy. Baselines run in the background, and are cached on disk."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.events import CheckStarted, Notice
from autodev.core.log import Log
from autodev.core.results import CheckRun
from autodev.core.system import write_atomically
from autodev.sandbox.protocol import Sandbox
from autodev.verification.dependencies import Dependencies
from autodev.verification.instrument import CoverageRequest, run_instrumented
from autodev.verification.reports.report import TestReport, TestResult
from autodev.workspace.workspace import Workspace

BASELINE_LABEL = "without the patch"
SLOW_SECONDS = 20.0
_MAX_REPORTS_KEPT = 32
_MAX_CACHE_AGE_SECONDS = 24 * 3600  # the cache's key cannot hold everything that a test may depend on
_cache_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class _RunKey(NamedTuple):
    """Identifies a run of a check whose report can be reused."""

    command: str
    tree: str
    is_second_try: bool


class _BaselineTask(NamedTuple):
    """A baseline that runs in the background."""

    task: asyncio.Task[TestReport]
    started: float  # by `time.monotonic`


class CheckRunner:
    """Runs commands on versions of the files, each time in a new sandbox, and remembers the latest reports."""

    def __init__(
        self, workspace: Workspace, dependencies: Dependencies, timeout: float, output_bytes: int, log: Log, cache: Path
    ) -> None:
        self.workspace = workspace
        self._dependencies = dependencies
        self._timeout = timeout
        self._output_bytes = output_bytes
        self._log = log
        self._cache_folder = cache
        self._reports: dict[_RunKey, TestReport] = {}
        self._baselines: dict[str, _BaselineTask] = {}
        self._cached_baselines: set[str] = set()
        self._announced_baselines: set[str] = set()
        self._one_baseline_at_a_time = asyncio.Lock()

    async def run(
        self, command: str, tree: str, label: str, coverage: CoverageRequest | None = None, again: bool = False
    ) -> TestReport:
        """Run a command on `tree`, unless it has run there. `label` names that version, as in "with the patch"."""
        key = _RunKey(command, tree, is_second_try=again)
        if key not in self._reports:
            self._log.append(CheckStarted(command, f"{label}, again" if again else label))
            self._reports[key] = await self._run_in_sandbox(command, tree, coverage)
            if len(self._reports) > _MAX_REPORTS_KEPT:
                oldest = next(iter(self._reports))
                del self._reports[oldest]
        return self._reports[key]

    @asynccontextmanager
    async def open_sandbox(self, tree: str) -> AsyncIterator[Sandbox]:
        """Open a sandbox on a clean copy of `tree`, with that version's dependencies installed."""
        installed = await self._dependencies.install_for_patch(tree, lambda text: self._log.append(Notice(text)))
        async with self.workspace.open_clean(tree, installed) as sandbox:
            yield sandbox

    def forget(self, tree: str) -> None:
        """Drop the reports of `tree`, so that its checks run again."""
        self._reports = {key: report for key, report in self._reports.items() if key.tree != tree}

    def start_baseline(self, command: str, coverage: CoverageRequest | None) -> None:
        """Start a command on the original files, in the background, unless it has been started."""
        if command not in self._baselines:
            task = asyncio.create_task(self._load_or_run_baseline(command, coverage))
            self._baselines[command] = _BaselineTask(task, started=time.monotonic())

    def baseline(self, command: str) -> Awaitable[TestReport]:
        """Wait for a baseline that has been started. Cancelling the wait leaves the baseline running."""
        return asyncio.shield(self._baselines[command].task)

    def is_baseline_cached(self, command: str) -> bool:
        """Whether the command's baseline was measured by an earlier run."""
        return command in self._cached_baselines

    async def is_slow(self, command: str) -> bool:
        """Whether the command's baseline takes over `SLOW_SECONDS`. This waits no longer than that."""
        task, started = self._baselines[command]
        # A baseline is announced only when someone waits for it. Any earlier would interrupt the agent's steps.
        if command not in self._announced_baselines:
            self._announced_baselines.add(command)
            self._log.append(CheckStarted(command, BASELINE_LABEL))
        await asyncio.wait([task], timeout=max(started + SLOW_SECONDS - time.monotonic(), 0))
        return not task.done() or task.result().run.seconds > SLOW_SECONDS

    async def stop(self) -> None:
        """Cancel the baselines that are still running, and keep those that have finished."""
        tasks = [baseline.task for baseline in self._baselines.values()]
        for task in tasks:
            task.cancel()
        await shielded(asyncio.gather(*tasks, return_exceptions=True))
        self._baselines = {
            command: baseline
            for command, baseline in self._baselines.items()
            if not baseline.task.cancelled() and not baseline.task.exception()
        }

    async def _load_or_run_baseline(self, command: str, coverage: CoverageRequest | None) -> TestReport:
        workspace = self.workspace
        key = [workspace.base, command, self._output_bytes, await run_in_thread(workspace.environment_key)]
        entry = _CachedBaseline(self._cache_folder, key)
        async with self._one_baseline_at_a_time, entry.lock:
            cached = None if coverage else await run_in_thread(entry.load)  # the cache holds no coverage
            if cached and cached.run.seconds < self._timeout:
                self._cached_baselines.add(command)
                await workspace.prepare_clean_copy()
                return cached
            report = await self._run_in_sandbox(command, workspace.base, coverage)
            names = "\n".join(report.cases)
            if self._log.mask(names) == names:  # a test's name may hold a secret, which must not reach the disk
                await run_in_thread(entry.save, report)
            return report

    async def _run_in_sandbox(self, command: str, tree: str, coverage: CoverageRequest | None) -> TestReport:
        async with self.open_sandbox(tree) as sandbox:
            report, _ = await run_instrumented(sandbox, command, self._timeout, self._output_bytes, coverage)
            notices = await sandbox.drain_limit_notices(poll_now=True)
        output = report.run.output + "".join(f"\n[{notice}]" for notice in notices)
        return replace(report, run=replace(report.run, output=self._log.mask(output)))


class _CachedBaseline:
    """The file that keeps one baseline for later runs and for other attempts. A broken file only costs a new run."""

    def __init__(self, folder: Path, key: object) -> None:
        self._path = folder / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json"
        # Attempts start together, and only the first needs to run the check.
        self.lock = _cache_locks.setdefault(self._path, asyncio.Lock())

    def load(self) -> TestReport | None:
        with suppress(OSError, ValueError, TypeError):
            if not _has_expired(self._path):
                run, rows = json.loads(self._path.read_bytes())
                cases = {name: TestResult(status, times=times) for name, status, times in rows}
                return TestReport(CheckRun(**run), cases)
        return None

    def save(self, report: TestReport) -> None:
        if report.run.status not in ("passed", "failed"):
            return  # the check gave no answer, and the user is about to fix that
        rows = [(name, result.status, result.times) for name, result in report.cases.items()]
        with suppress(OSError):
            self._path.parent.mkdir(0o700, exist_ok=True)
            _delete_expired(self._path.parent)
            write_atomically(self._path, json.dumps([asdict(report.run), rows]).encode())


@cache  # once for each process, or a batch would read the whole folder for each of its tasks
def _delete_expired(folder: Path) -> None:
    for path in folder.iterdir():
        if _has_expired(path):
            path.unlink()


def _has_expired(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _MAX_CACHE_AGE_SECONDS
