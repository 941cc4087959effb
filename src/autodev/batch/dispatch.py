"""Handing jobs to workers, within one budget, and storing each result as it comes."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from autodev.batch.folder import ResultsFolder
from autodev.batch.jobs import BudgetCallback, Job, JobContext, JobOutput
from autodev.batch.results import JobResult, UsageDelta, Variant
from autodev.conversation.limits import require_price
from autodev.core.concurrency import shielded
from autodev.core.errors import AutoDevError, Interrupted, LimitReached, UsageError, require_extra
from autodev.core.results import StopReason, exit_code
from autodev.core.settings import Settings
from autodev.core.text import dollars
from autodev.models.catalog import describe_model
from autodev.models.local.provider import keep_models_loaded
from autodev.runs.settings import storable

USUAL_WORKERS = 4
_ERRORS_IN_A_ROW = 10
_RESIZE_SECONDS = 5


@dataclass(frozen=True)
class BatchOptions:
    """The flags that concern a batch as a whole."""

    out: Path | None = None
    workers: int | None = None
    cluster: str | None = None
    max_cost: float | None = None
    max_tokens: int | None = None

    def admit(self, settings: Settings) -> None:
        """Refuses settings that cannot be run at this scale."""
        if self.cluster and storable(settings) != settings:
            raise UsageError(
                "The base URL holds a password or a key, which would travel to the cluster. Set it on the workers."
            )
        for own in filter(None, (*settings.agents, settings.summarizer)) if self.max_cost else ():
            choice = settings.model_of(own)
            require_price(replace(settings, max_cost=self.max_cost), choice.model, describe_model(choice))

    def workers_for(self, model: str) -> "BatchOptions":
        """The embedded model answers one request at a time, so more workers would only evict its cache."""
        return replace(self, workers=self.workers or (1 if model.startswith("local:") and not self.cluster else None))


class BatchObserver(Protocol):
    def note(self, text: str) -> None: ...

    def begin(self, ledger: ResultsFolder, main: Variant, results: Iterable[JobResult]) -> None:
        """With each job's result so far. The pass rate is that of `main`."""

    def finished(self, result: JobResult) -> None: ...


class JobExecutor(Protocol):
    async def size(self) -> int:
        """How many jobs it can have at once."""

    async def carry_out(self, job: Job) -> JobOutput:
        """Only the loss of the whole crew raises. A cancelled job has a result too."""


@dataclass(frozen=True)
class LocalExecutor:
    workers: int
    purse: BudgetCallback

    async def size(self) -> int:
        return self.workers

    async def carry_out(self, job: Job) -> JobOutput:
        return await JobContext(job, self.purse).carry_out(job)


class Dispatcher:
    def __init__(self, ledger: ResultsFolder, scale: BatchOptions, watcher: BatchObserver) -> None:
        self._ledger = ledger
        self._scale = scale
        self._watcher = watcher
        self._running: set[asyncio.Task[JobOutput]] = set()
        self._errors: list[JobResult] = []
        self._was_cut = False

    async def run_jobs(self, *stages: Iterable[Job]) -> AutoDevError | None:
        """Each stage is read only once the one before has ended. Returns what stopped the batch early."""
        try:
            async with self._open_crew() as crew:
                try:
                    for jobs in stages:
                        await self._work_through(jobs, crew)
                finally:
                    await shielded(self._abandon())
        except asyncio.CancelledError:
            return Interrupted()
        except AutoDevError as error:
            return error
        return None

    async def _work_through(self, jobs: Iterable[Job], crew: JobExecutor) -> None:
        for job in jobs:
            while len(self._running) >= await crew.size():
                await self._collect()
            if self._overspent() or self._failing():
                self._was_cut = True
                break
            self._running.add(asyncio.create_task(crew.carry_out(job)))
        while self._running:
            await self._collect()
        if self._was_cut and (halt := self._overspent() or self._failing()):
            raise halt

    async def _collect(self) -> None:
        if not self._running:  # a cluster with no workers
            await asyncio.sleep(1)
            return
        done, _ = await asyncio.wait(self._running, timeout=_RESIZE_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            self._running.remove(task)
            self._store(task.result())

    def _store(self, done: JobOutput) -> None:
        result = self._ledger.store(done)
        self._was_cut |= result.status == "stopped"
        if not self._failing():
            self._errors = [*self._errors, result] if result.status == "error" else []
        self._watcher.finished(result)

    async def _abandon(self) -> None:
        for task in self._running:
            task.cancel()
        for done in await asyncio.gather(*self._running, return_exceptions=True):
            if isinstance(done, JobOutput):
                self._store(done)

    async def _pay(self, spent: UsageDelta) -> bool:
        self._ledger.pay(spent)
        return not self._overspent()

    def _overspent(self) -> AutoDevError | None:
        spent, scale = self._ledger.spending, self._scale
        if scale.max_cost and (cost := spent.priced_usd or 0) >= scale.max_cost:
            used = f"{dollars(cost)} is spent, and the budget is {dollars(scale.max_cost)}"
            return LimitReached(StopReason.COST_LIMIT, f"{used}. To go on, run it again with a higher --max-cost.")
        if scale.max_tokens and spent.usage.tokens >= scale.max_tokens:
            used = f"{spent.usage.tokens:,} tokens are used, and the budget is {scale.max_tokens:,}"
            return LimitReached(StopReason.TOKEN_LIMIT, f"{used}. To go on, run it again with a higher --max-tokens.")
        return None

    def _failing(self) -> AutoDevError | None:
        """A bad key or a stopped engine would fail every task."""
        if len(self._errors) < _ERRORS_IN_A_ROW:
            return None
        last = self._errors[-1]
        kind = UsageError if last.exit_code == exit_code(StopReason.USAGE_ERROR) else AutoDevError
        return kind(f"{len(self._errors)} jobs in a row ended in an error, so the rest did not start. {last.reason}")

    def _open_crew(self) -> AbstractAsyncContextManager[JobExecutor]:
        if not self._scale.cluster:
            return self._own_machine()
        require_extra("cluster", "--cluster", "distributed")
        from autodev.batch.cluster import open_cluster

        return open_cluster(self._scale.cluster, self._scale.workers, self._pay, self._watcher.note)

    @asynccontextmanager
    async def _own_machine(self) -> AsyncIterator[JobExecutor]:
        async with keep_models_loaded():
            yield LocalExecutor(self._scale.workers or USUAL_WORKERS, self._pay)
