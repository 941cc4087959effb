"""Runs a check on a version of the files, in a clean copy. Baselines run in the background, and are cached on disk."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.events import CheckStarted, Notice
from autodev.core.exam import ExamCommand
from autodev.core.log import Log
from autodev.core.results import CheckRun
from autodev.core.system import write_atomically
from autodev.sandbox.output import organize, readable_text
from autodev.sandbox.protocol import Sandbox
from autodev.verification.budget import Budget
from autodev.verification.checks import Check
from autodev.verification.dependencies import Dependencies
from autodev.verification.instrument import CoverageRequest, run_instrumented, status_of
from autodev.verification.reports.report import TestReport, TestResult
from autodev.workspace.workspace import Workspace

BASELINE_LABEL = "without the patch"
PATCH_LABEL = "with the patch"
MAX_EXAM_SECONDS = 300
_MAX_REPORTS_KEPT = 32
_MAX_CACHE_AGE_SECONDS = 24 * 3600  # the cache's key cannot hold everything that a test may depend on
_cache_locks: WeakValueDictionary[Path, asyncio.Lock] = WeakValueDictionary()


class _RunKey(NamedTuple):
    """Identifies a run of a check whose report can be reused."""

    command: str
    tree: str
    is_second_try: bool


class CheckRunner:
    """Runs commands on versions of the files, each time in a new sandbox, and remembers the latest reports."""

    def __init__(
        self,
        workspace: Workspace,
        dependencies: Dependencies,
        timeout: float,
        output_bytes: int,
        log: Log,
        cache: Path,
        *,
        shares_network: bool,
    ) -> None:
        self.workspace = workspace
        self._dependencies = dependencies
        self._timeout = timeout
        self._output_bytes = output_bytes
        self._log = log
        self._cache_folder = cache
        self.cancelled_runs: dict[tuple[Check, str], TestReport] = {}  # by check and tree: what had ended by then
        self._reports: dict[_RunKey, TestReport] = {}
        self._baselines: dict[str, asyncio.Task[TestReport]] = {}
        self._cached_baselines: set[str] = set()
        self._announced_baselines: set[str] = set()
        self._background_baseline_lock = asyncio.Lock()
        # Runs that can reach the same server or port could disturb each other, so they take turns.
        self._turn = asyncio.Lock() if shares_network else nullcontext()

    async def run(
        self,
        check: Check,
        tree: str,
        label: str,
        coverage: CoverageRequest | None = None,
        again: bool = False,
        budget: Budget | None = None,
    ) -> TestReport:
        """Run a check on `tree`, unless it has run there. `label` names that version, as in "with the patch"."""
        key = _RunKey(check.command, tree, is_second_try=again)
        if key in self._reports:
            return self._reports[key]
        self._log.append(CheckStarted(check.command, f"{label}, again" if again else label))
        report = await self._run_in_sandbox(check, tree, coverage, budget)
        if report.run.status != "stopped":
            self._reports[key] = report
        if len(self._reports) > _MAX_REPORTS_KEPT:
            oldest = next(iter(self._reports))
            del self._reports[oldest]
        return report

    async def run_checker(self, check: Check, tree: str, label: str, budget: Budget) -> tuple[CheckRun, str]:
        """Run a type checker, a build or a linter on `tree`. Return how it ended, and all that it printed."""
        self._log.append(CheckStarted(check.command, label))
        async with self._turn, self.open_sandbox(tree, check.package_folder) as sandbox:
            # A failure with the patch is worth a little more time, to learn whether it is new.
            seconds = budget.for_comparing_failures if tree == self.workspace.base else budget.remaining
            started = time.monotonic()
            result = await sandbox.execute(check.command, min(self._timeout, seconds))
            elapsed = round(time.monotonic() - started, 3)
        status = status_of(check.command, result)
        if status == "timed_out" and seconds < self._timeout:
            status = "stopped"
        excerpt = organize(result.output, self._output_bytes, failed=status != "passed")
        printed = readable_text(result.output).replace(f"{sandbox.root}/", "")
        return CheckRun(status, result.exit_code, elapsed, self._log.mask(excerpt)), self._log.mask(printed)

    async def run_exam(self, command: ExamCommand, files: Mapping[str, str], tree: str, label: str) -> TestReport:
        """Run a command of an examiner's on `tree`, with its files added. They are never stored among the snapshots."""
        self._log.append(CheckStarted(command.command, f"of acceptance, {label}"))
        seconds = self._timeout if command.is_whole_suite else min(self._timeout, MAX_EXAM_SECONDS)
        async with self._turn, self.open_sandbox(tree, command.package_folder) as sandbox:
            for path, text in files.items():
                await sandbox.write(f"{sandbox.root}/{path}", text.encode())
            report, _ = await run_instrumented(sandbox, command.command, seconds, self._output_bytes)
        return report

    @asynccontextmanager
    async def open_sandbox(self, tree: str, package: str | None = None) -> AsyncIterator[Sandbox]:
        """Open a sandbox on a clean copy of `tree`, with that version's dependencies and a package's environment."""
        installed = await self._dependencies.install_for_patch(tree, lambda text: self._log.append(Notice(text)))
        async with self.workspace.open_clean(tree, installed, package) as sandbox:
            yield sandbox

    def forget(self, tree: str) -> None:
        """Drop the reports of `tree`, so that its checks run again."""
        self._reports = {key: report for key, report in self._reports.items() if key.tree != tree}

    def start_baseline(self, check: Check, coverage: CoverageRequest | None) -> None:
        """Start a check on the original files, in the background, unless it has been started."""

        async def run_in_turn() -> TestReport:
            async with self._background_baseline_lock:
                return await self._load_or_run_baseline(check, coverage)

        if check.command not in self._baselines:
            self._baselines[check.command] = asyncio.create_task(run_in_turn())

    async def baseline(self, check: Check) -> TestReport:
        """Return a check's report on the original files. Cancelling the wait leaves the baseline running."""
        if check.command not in self._baselines:
            self._baselines[check.command] = asyncio.create_task(self._load_or_run_baseline(check, coverage=None))
        # A baseline is announced only when someone waits for it. Any earlier would interrupt the agent's steps.
        if check.command not in self._announced_baselines:
            self._announced_baselines.add(check.command)
            self._log.append(CheckStarted(check.command, BASELINE_LABEL))
        return await asyncio.shield(self._baselines[check.command])

    async def stop_baseline(self, check: Check) -> None:
        """Cancel one check's baseline, if it is still running. Nobody may be waiting for it."""
        task = self._baselines.get(check.command)
        if task and task.cancel():
            del self._baselines[check.command]
            await shielded(asyncio.gather(task, return_exceptions=True))

    def finished_baseline(self, check: Check) -> TestReport | None:
        """Return a check's baseline if it is there without waiting."""
        task = self._baselines.get(check.command)
        return task.result() if task and task.done() else None

    def is_baseline_cached(self, check: Check) -> bool:
        """Whether the check's baseline was measured by an earlier run."""
        return check.command in self._cached_baselines

    async def stop(self, keep_running: Collection[Check] = ()) -> None:
        """Cancel the baselines that are still running, except those of `keep_running`. Finished ones are kept."""
        kept = {check.command for check in keep_running}
        tasks = {command: task for command, task in self._baselines.items() if command not in kept}
        for task in tasks.values():
            task.cancel()
        await shielded(asyncio.gather(*tasks.values(), return_exceptions=True))
        for command, task in tasks.items():
            if task.cancelled() or task.exception():
                self._baselines.pop(command, None)

    async def _load_or_run_baseline(self, check: Check, coverage: CoverageRequest | None) -> TestReport:
        workspace = self.workspace
        environment = await run_in_thread(workspace.environment_key, check.package_folder)
        entry = _CachedBaseline(self._cache_folder, [workspace.base, check.command, self._output_bytes, environment])
        async with entry.lock:
            cached = None if coverage else await run_in_thread(entry.load)  # the cache holds no coverage
            if cached and cached.run.seconds < self._timeout:
                self._cached_baselines.add(check.command)
                await workspace.prepare_clean_copy()
                return cached
            report = await self._run_in_sandbox(check, workspace.base, coverage)
            names = "\n".join(report.cases)
            if self._log.mask(names) == names:  # a test's name may hold a secret, which must not reach the disk
                await run_in_thread(entry.save, report)
            return report

    async def _run_in_sandbox(
        self, check: Check, tree: str, coverage: CoverageRequest | None, budget: Budget | None = None
    ) -> TestReport:
        def keep_partial(report: TestReport) -> None:
            run = replace(report.run, status="stopped", output=self._log.mask(report.run.output))
            self.cancelled_runs[check, tree] = replace(report, run=run)

        async with self._turn, self.open_sandbox(tree, check.package_folder) as sandbox:
            seconds = min(self._timeout, budget.for_finding_failures) if budget else self._timeout
            on_cancel = None if tree == self.workspace.base else keep_partial
            report, _ = await run_instrumented(sandbox, check.command, seconds, self._output_bytes, coverage, on_cancel)
            notices = await sandbox.drain_limit_notices(poll_now=True)
        run = replace(
            report.run, output=self._log.mask(report.run.output + "".join(f"\n[{notice}]" for notice in notices))
        )
        if run.status == "timed_out" and seconds < self._timeout:
            run = replace(run, status="stopped")
        return replace(report, run=run)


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
                cases = {
                    name: TestResult(status, times=times, file=file, cached_digest=digest)
                    for name, status, times, file, digest in rows
                }
                return TestReport(CheckRun(**run), cases)
        return None

    def save(self, report: TestReport) -> None:
        if report.run.status not in ("passed", "failed"):
            return  # the check gave no answer, and the user is about to fix that
        rows = [
            (name, result.status, result.times, result.file, result.message_digest)
            for name, result in report.cases.items()
        ]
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
