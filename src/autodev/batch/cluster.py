"""Jobs on a Dask cluster. Dask runs a lost worker's job again, and each job has one future, so none counts twice.

Before each call of a model, a job reports what it has spent and waits for leave to go on. That keeps one budget for
all, and ends the jobs of a client that has gone.
"""

import asyncio
import logging
import secrets
import threading
import warnings
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from typing import Any

import distributed
from pydantic import TypeAdapter

from autodev.batch.jobs import BudgetCallback, Job, JobContext, JobOutput
from autodev.batch.results import UsageDelta
from autodev.core.errors import AutoDevError, UsageError
from autodev.models.local.provider import keep_models_loaded

_CONNECT_SECONDS = 10
_ANSWER_SECONDS = 30
_dask: Any = distributed  # which has few annotations


@dataclass
class DaskExecutor:
    client: Any
    name: str
    most: int | None
    note: Callable[[str], None]
    _was_empty: bool = False

    async def size(self) -> int:
        self._require_scheduler()
        threads: int = sum((await self.client.nthreads()).values())
        if not threads and not self._was_empty:
            self.note("The cluster has no workers. Waiting for one.")
        self._was_empty = not threads
        return min(threads, self.most or threads)

    async def carry_out(self, job: Job) -> JobOutput:
        try:
            with warnings.catch_warnings(action="ignore"):  # that a repository is large for a task's argument
                future = self.client.submit(work_on_worker, job, self.name, version("autodev-agent"), pure=False)
            done: JobOutput = await future
        except asyncio.CancelledError:
            return job.ended("stopped", "It was interrupted.")
        except distributed.KilledWorker:
            return job.ended("error", "Each worker that took this task died. Do they run out of memory?")
        except Exception as error:
            self._require_scheduler()
            return job.ended("error", f"The cluster could not run it: {error!r}. Install this AutoDev on all of it.")
        return done

    def _require_scheduler(self) -> None:
        if self.client.status != "running":
            raise _lost_scheduler()


def _lost_scheduler() -> AutoDevError:
    return AutoDevError("The cluster's scheduler has gone. Start it, and run this command again.")


@asynccontextmanager
async def open_cluster(
    address: str, most: int | None, purse: BudgetCallback, note: Callable[[str], None]
) -> AsyncIterator[DaskExecutor]:
    # Dask, Tornado and asyncio log a traceback for each fault that is reported here.
    logging.disable()
    try:
        client = await _dask.Client(address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        raise UsageError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, and give its address."
        ) from None
    name = f"autodev-{secrets.token_hex(8)}"
    cashier = asyncio.create_task(_answer_reports(await _dask.Queue(name, client), client, purse))
    try:
        yield DaskExecutor(client, name, most, note)
    except OSError as error:
        raise (_lost_scheduler() if isinstance(error, _dask.comm.CommClosedError) else error) from None
    finally:
        cashier.cancel()
        await asyncio.gather(cashier, client.close(), return_exceptions=True)


async def _answer_reports(reports: Any, client: Any, purse: BudgetCallback) -> None:
    payments = TypeAdapter(UsageDelta)
    while True:
        sender, figures = await reports.get()
        may_go_on = await purse(payments.validate_python(figures))
        answers = await _dask.Queue(sender, client)
        await answers.put(may_go_on)
        answers.close()


class WorkerLoop:
    """A worker's threads share one event loop, as jobs on one machine share locks and the embedded model."""

    _loop: asyncio.AbstractEventLoop | None = None
    _starting = threading.Lock()
    _held = AsyncExitStack()

    @classmethod
    def loop(cls) -> asyncio.AbstractEventLoop:
        with cls._starting:
            if not cls._loop:
                cls._loop = asyncio.new_event_loop()
                threading.Thread(target=cls._loop.run_forever, daemon=True).start()
                asyncio.run_coroutine_threadsafe(
                    cls._held.enter_async_context(keep_models_loaded()), cls._loop
                ).result()
            return cls._loop


def work_on_worker(job: Job, batch: str, clients_version: str) -> JobOutput:
    if (own := version("autodev-agent")) != clients_version:
        return job.ended("error", f"A worker has AutoDev {own}. Install {clients_version} there, as on the client.")
    client, sender = _dask.get_client(), f"{batch}-{secrets.token_hex(8)}"
    reports, answers = _dask.Queue(batch, client), _dask.Queue(sender, client)
    is_orphan = False

    def report(spent: UsageDelta) -> bool:
        nonlocal is_orphan
        with suppress(OSError):  # a timeout is one
            if not is_orphan:
                reports.put([sender, asdict(spent)])
                return bool(answers.get(timeout=_ANSWER_SECONDS))
        is_orphan = True
        return False

    desk = JobContext(job, lambda spent: asyncio.to_thread(report, spent))
    try:
        done = asyncio.run_coroutine_threadsafe(desk.carry_out(job), WorkerLoop.loop()).result()
    finally:
        reports.close()
        answers.close()
    if is_orphan and done.result.status == "stopped":
        return job.ended("error", f"The client did not answer its worker for {_ANSWER_SECONDS} seconds.")
    return done
