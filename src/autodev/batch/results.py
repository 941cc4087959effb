"""What comes of one job. Stored results must keep opening, so a new field needs a default.

How a set of jobs ended, in counts that add up to the total.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal

from autodev.conversation.executor import SKIPPED
from autodev.core.events import CommandFinished, CommandStarted
from autodev.core.messages import Usage
from autodev.core.results import StopReason, Verdict
from autodev.core.usage import UsageTracker
from autodev.store.record import RunRecord

Variant = Literal["agent", "zero_shot", "gold", "empty"]
# Only the first two are final. "broken" is said of a task's environment, and "stopped" of a budget or Ctrl-C.
Status = Literal["passed", "failed", "error", "broken", "stopped", "not_run"]


@dataclass(frozen=True)
class UsageDelta:
    """What a job has spent since it last reported."""

    usage: Usage
    unpriced: Usage
    priced_usd: float | None


@dataclass(frozen=True)
class JobKey:
    task: str
    digest: str  # of its row, so that a task which was edited is a new one
    arm: Variant = "agent"
    sample: int = 1


@dataclass(frozen=True)
class JobResult:
    task: str
    digest: str
    arm: Variant
    sample: int
    status: Status = "error"
    reason: str = ""
    coverage: float | None = None
    run_id: str | None = None
    verdict: Verdict | None = None
    stop_reason: StopReason | None = None
    exit_code: int | None = None
    is_answered: bool = False  # the agent's run came to an end of its own
    steps: int = 0
    commands: dict[str, int] = field(default_factory=dict)
    malformed: int = 0
    conversation_tokens: int = 0
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    seconds: float = 0
    files: dict[str, str] = field(default_factory=dict)  # by their kind, within the results folder

    @property
    def identity(self) -> JobKey:
        return JobKey(self.task, self.digest, self.arm, self.sample)

    @property
    def is_final(self) -> bool:
        return self.status in ("passed", "failed")

    def with_run(self, record: RunRecord) -> "JobResult":
        commands = [event for event in record.events if isinstance(event, CommandStarted | CommandFinished)]
        never_started = (
            event
            for before, event in pairwise([None, *commands])
            if isinstance(event, CommandFinished) and not isinstance(before, CommandStarted)
        )
        spending, replies = UsageTracker(record.events), record.replies
        return replace(
            self,
            run_id=record.id,
            verdict=record.ending.judgement.verdict,
            stop_reason=record.ending.stop_reason,
            exit_code=record.exit_code,
            steps=len(replies),
            commands=dict(Counter(event.name for event in commands if isinstance(event, CommandStarted))),
            malformed=sum(not event.output.endswith(SKIPPED) for event in never_started),
            conversation_tokens=replies[-1].reply.usage.tokens if replies else 0,
            usage=spending.usage,
            cost_usd=spending.cost_usd,
            seconds=round(record.seconds, 3),
        )


@dataclass(frozen=True)
class StatusCounts:
    total: int
    passed: int
    failed: int
    errors: int
    broken: int  # those of the errors that are a broken environment
    not_run: int

    @classmethod
    def of(cls, results: Iterable[JobResult]) -> "StatusCounts":
        counts = Counter(result.status for result in results)
        total = counts.total()
        passed, failed, errors = counts["passed"], counts["failed"], counts["error"] + counts["broken"]
        return cls(total, passed, failed, errors, counts["broken"], total - passed - failed - errors)
