"""One job, as a worker carries it out. A job is pickled to get there, so it holds all that it needs but the keys."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

from autodev.batch.results import JobKey, JobResult, Status, UsageDelta
from autodev.conversation.limits import Limits
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, LimitReached, to_user_error
from autodev.core.events import Event, ModelReplied
from autodev.core.log import Log
from autodev.core.messages import Request
from autodev.core.results import StopReason, exit_code
from autodev.core.settings import Settings
from autodev.core.text import replace_surrogates, truncate_middle
from autodev.core.usage import UsageTracker
from autodev.models.credentials import key_mask
from autodev.runs.models import open_models
from autodev.runs.request import Observer, RunRequest
from autodev.runs.start import run
from autodev.store import scratch
from autodev.store.record import RunRecord
from autodev.store.store import Store

BudgetCallback = Callable[[UsageDelta], Awaitable[bool]]  # says whether the job may go on
_REASON_LENGTH = 2000
_NO_FAULT_OF_THE_AGENT = (StopReason.MODEL_ERROR, StopReason.SANDBOX_ERROR, StopReason.SYSTEM_ERROR)


class Grade(NamedTuple):
    passed: bool
    reason: str = ""
    coverage: float | None = None


class BrokenEnvironment(Exception):
    """The task's environment is, so no patch could pass."""


class _Stopped(Exception):
    pass


class JobOutput(NamedTuple):
    result: JobResult
    files: dict[str, bytes]  # by their kind


@dataclass(frozen=True)
class Job:
    identity: JobKey
    work: Callable[["JobContext"], Awaitable[Grade]]
    answer: JobOutput | None = None  # from an earlier try

    def ended(self, status: Status, reason: str) -> JobOutput:
        result, files = self.answer or (JobResult(**asdict(self.identity)), {})
        return JobOutput(replace(result, status=status, reason=reason), dict(files))


class JobContext(Observer):
    """What a job works with. It gathers the result as it goes, so that a later failure loses none of it."""

    scratch: Path

    def __init__(self, job: Job, purse: BudgetCallback) -> None:
        self.result, self.files = job.ended("error", "")
        self._purse = purse
        self._unreported = UsageTracker()
        self._was_refused = False

    async def run_agent(self, directory: Path, objective: str, settings: Settings) -> RunRecord:
        record = await run(directory, RunRequest(objective, settings=settings, sample=self.result.sample), self)
        self.result = replace(self.result.with_run(record), is_answered=False)
        self.files["log"] = record.directory.log.read_bytes()
        self.files["patch"] = (await run_in_thread(record.patch_text)).encode()
        if record.ending.stop_reason is StopReason.INTERRUPTED:
            raise asyncio.CancelledError
        if self._was_refused:
            raise _Stopped
        if record.ending.stop_reason in _NO_FAULT_OF_THE_AGENT:
            error = AutoDevError(record.ending.error)
            error.reason = record.ending.stop_reason
            raise error
        self.result = replace(self.result, is_answered=True)
        return record

    async def ask_once(self, request: Request, settings: Settings) -> str:
        """The reply of the first agent's model, with no tools."""
        log, spending, agent = Log(self.event, key_mask()), UsageTracker(), settings.agents[0]
        limits = Limits(
            settings,
            log,
            usage=spending,
            earlier_price=None,
            check_disk=lambda: None,
            before_model_call=self.before_model_call,
        )
        async with AsyncExitStack() as stack:
            alone = replace(settings, agents=(agent,), summarizer=None)
            model = (await open_models(stack, alone, self.scratch.name, self.progress, self.result.sample))[agent.name]
            started = time.monotonic()
            reply = await model.client(agent.name, limits, log, self.text).ask(request)
        log.append(ModelReplied(1, agent.name, reply, reply.text, 0, model.info.cost(reply.usage)))
        self.result = replace(
            self.result,
            steps=1,
            conversation_tokens=reply.usage.tokens,
            usage=spending.usage,
            cost_usd=spending.cost_usd,
            seconds=round(time.monotonic() - started, 3),
        )
        self.files["reply"] = (text := replace_surrogates(log.mask(reply.text))).encode()
        return text

    async def settle(self) -> bool:
        spent, self._unreported = self._unreported, UsageTracker()
        return await self._purse(UsageDelta(spent.usage, spent.unpriced, spent.priced_usd))

    async def before_model_call(self) -> None:
        if not await self.settle():
            self._was_refused = True
            raise LimitReached(StopReason.COST_LIMIT, "The budget of the whole batch is spent.")

    def event(self, event: Event) -> None:
        self._unreported.read(event)

    async def carry_out(self, job: Job) -> JobOutput:
        """Whatever happens becomes the result, a cancellation too."""
        status: Status
        try:
            with scratch.temporary_run(Store.from_environment()) as stored:
                self.scratch = stored.scratch
                passed, reason, coverage = await job.work(self)
            status, self.result = "passed" if passed else "failed", replace(self.result, coverage=coverage)
        except asyncio.CancelledError:
            status, reason = "stopped", "It was interrupted."
        except BrokenEnvironment as error:
            status, reason = "broken", str(error)
        except Exception as error:
            if self._was_refused:
                status, reason = "stopped", "The budget was spent before it could finish."
            else:
                status, reason = "error", str(failure := to_user_error(error))
                self.result = replace(self.result, exit_code=exit_code(failure.reason))
        with suppress(asyncio.CancelledError):
            await self.settle()
        reason = key_mask()(replace_surrogates(truncate_middle(reason, _REASON_LENGTH)))
        return JobOutput(replace(self.result, status=status, reason=reason), self.files)
