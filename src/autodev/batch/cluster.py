"""Jobs on a Dask cluster. Dask runs a lost worker's job again, and each job has one future, so none counts twice.

Before each call of a model, a job reports what it has spent to the client, and waits for permission to go on. That
keeps one budget for all workers, and ends the jobs of a client that has gone.
"""

import asyncio
import logging
import secrets
import threading
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import distributed
from pydantic import TypeAdapter

from autodev.batch.jobs import BudgetCallback, Job, JobContext
from autodev.batch.results import JobOutput, UsageDelta
from autodev.core.errors import AutoDevError, UsageError
from autodev.models.local.provider import keep_models_loaded
from autodev.store.store import Store

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 30
_dask: Any = distributed  # which has few annotations


@dataclass
class DaskExecutor:
    """Executes jobs on the workers of a Dask cluster."""

    client: Any
    reports_queue: str  # the name of the queue on which jobs report their usage
    max_jobs: int | None
    note: Callable[[str], None]
    _had_no_workers: bool = False

    async def capacity(self) -> int:
        self._raise_if_scheduler_is_gone()
        threads: int = sum((await self.client.nthreads()).values())
        if threads == 0 and not self._had_no_workers:
            self.note("The cluster has no workers. Waiting for one.")
        self._had_no_workers = threads == 0
        return min(threads, self.max_jobs or threads)

    async def execute(self, job: Job) -> JobOutput:
        try:
            # Dask warns that a repository is large for a task's argument.
            with warnings.catch_warnings(action="ignore"):
                future = self.client.submit(
                    execute_on_worker, job, self.reports_queue, version("autodev-agent"), pure=False
                )
            output: JobOutput = await future
        except asyncio.CancelledError:
            return job.output_with("stopped", "It was interrupted.")
        except distributed.KilledWorker:
            return job.output_with("error", "Each worker that took this task died. Do they run out of memory?")
        except Exception as error:
            self._raise_if_scheduler_is_gone()
            reason = f"The cluster could not run it: {error!r}. Install the same AutoDev on every machine of it."
            return job.output_with("error", reason)
        return output

    def _raise_if_scheduler_is_gone(self) -> None:
        if self.client.status != "running":
            raise _lost_scheduler()


def _lost_scheduler() -> AutoDevError:
    return AutoDevError("The cluster's scheduler has gone. Start it, and run this command again.")


@asynccontextmanager
async def open_cluster(
    address: str, max_jobs: int | None, report_usage: BudgetCallback, note: Callable[[str], None]
) -> AsyncIterator[DaskExecutor]:
    """Connect to a Dask scheduler, and answer the jobs' usage reports for as long as the executor is in use."""
    # Dask, Tornado and asyncio log a traceback for each error that is reported here.
    logging.disable()
    try:
        client = await _dask.Client(address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address."
        ) from None
    reports_queue = f"autodev-{secrets.token_hex(8)}"
    reports = await _dask.Queue(reports_queue, client)
    answering = asyncio.create_task(_answer_reports(reports, client, report_usage))
    try:
        yield DaskExecutor(client, reports_queue, max_jobs, note)
    except _dask.comm.CommClosedError:
        raise _lost_scheduler() from None
    finally:
        answering.cancel()
        await asyncio.gather(answering, client.close(), return_exceptions=True)


async def _answer_reports(reports: Any, client: Any, report_usage: BudgetCallback) -> None:
    """Tell each job that reports its usage whether it may go on, on the queue that the job names."""
    adapter = TypeAdapter(UsageDelta)
    while True:
        answers_queue, spent = await reports.get()
        may_go_on = await report_usage(adapter.validate_python(spent))
        answers = await _dask.Queue(answers_queue, client)
        await answers.put(may_go_on)
        answers.close()


class _UsageReporter:
    """A job's connection to the client's budget, on a worker."""

    def __init__(self, reports_queue: str) -> None:
        self.has_lost_client = False
        client = _dask.get_client()
        self._answers_queue = f"{reports_queue}-{secrets.token_hex(8)}"
        self._reports = _dask.Queue(reports_queue, client)
        self._answers = _dask.Queue(self._answers_queue, client)

    async def report(self, spent: UsageDelta) -> bool:
        """The job's `BudgetCallback`. A job whose client does not answer may not go on."""
        if self.has_lost_client:
            return False
        try:
            return await asyncio.to_thread(self._ask_client, spent)
        except OSError:  # a timeout is one
            self.has_lost_client = True
            return False

    def _ask_client(self, spent: UsageDelta) -> bool:
        self._reports.put([self._answers_queue, asdict(spent)])
        return bool(self._answers.get(timeout=_ANSWER_SECONDS))

    def close(self) -> None:
        self._reports.close()
        self._answers.close()


class WorkerLoop:
    """The event loop and the store of a worker process.

    Dask gives each job a thread. The jobs share one loop all the same, as they share locks and the embedded model.
    """

    _instance: "WorkerLoop | None" = None
    _starting = threading.Lock()

    @classmethod
    def shared(cls) -> "WorkerLoop":
        """Return this process's loop, which the first call starts."""
        with cls._starting:
            if not cls._instance:
                cls._instance = cls()
            return cls._instance

    def __init__(self) -> None:
        self._store = Store.from_environment()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._never_closed = AsyncExitStack()
        keep_loaded = self._never_closed.enter_async_context(keep_models_loaded())
        asyncio.run_coroutine_threadsafe(keep_loaded, self._loop).result()

    def execute(self, job: Job, report_usage: BudgetCallback) -> JobOutput:
        """Execute a job on the loop. This blocks."""
        context = JobContext(job, self._store, report_usage)
        return asyncio.run_coroutine_threadsafe(context.execute(), self._loop).result()


def execute_on_worker(job: Job, reports_queue: str, client_version: str) -> JobOutput:
    """The function that Dask calls on a worker, for each job."""
    worker_version = version("autodev-agent")
    if worker_version != client_version:
        reason = f"A worker has AutoDev {worker_version}. Install {client_version} there, as on the client."
        return job.output_with("error", reason)
    with closing(_UsageReporter(reports_queue)) as reporter:
        output = WorkerLoop.shared().execute(job, reporter.report)
    if reporter.has_lost_client and output.result.status == "stopped":
        return job.output_with("error", f"The client did not answer its worker for {_ANSWER_SECONDS} seconds.")
    return output
