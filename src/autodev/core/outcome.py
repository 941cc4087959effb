"""How a run ended: why it stopped, what the checks showed, and the exit code that follows."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Literal


class Verdict(StrEnum):
    VERIFIED = "verified"
    PASSING = "passing"
    FAILED = "failed"
    UNVERIFIED = "unverified"


class StopReason(StrEnum):
    FINISHED = "finished"
    STEP_LIMIT = "step_limit"
    TOKEN_LIMIT = "token_limit"
    COST_LIMIT = "cost_limit"
    TIME_LIMIT = "time_limit"
    CONTEXT_LIMIT = "context_limit"
    STUCK = "stuck"
    GAVE_UP = "gave_up"
    INTERRUPTED = "interrupted"
    KILLED = "killed"
    USAGE_ERROR = "usage_error"
    MODEL_ERROR = "model_error"
    SANDBOX_ERROR = "sandbox_error"
    SYSTEM_ERROR = "system_error"
    APPLY_FAILED = "apply_failed"
    RUNNING = "running"
    REWOUND = "rewound"


_EXIT_BY_VERDICT = {Verdict.VERIFIED: 0, Verdict.PASSING: 0, Verdict.FAILED: 1, Verdict.UNVERIFIED: 3}
_EXIT_BY_REASON = {
    StopReason.APPLY_FAILED: 1,
    StopReason.USAGE_ERROR: 2,
    StopReason.STEP_LIMIT: 4,
    StopReason.TOKEN_LIMIT: 4,
    StopReason.COST_LIMIT: 4,
    StopReason.TIME_LIMIT: 4,
    StopReason.CONTEXT_LIMIT: 4,
    StopReason.STUCK: 4,
    StopReason.GAVE_UP: 4,
    StopReason.MODEL_ERROR: 5,
    StopReason.SANDBOX_ERROR: 5,
    StopReason.SYSTEM_ERROR: 5,
    StopReason.INTERRUPTED: 130,
}


def exit_code(reason: StopReason, verdict: Verdict = Verdict.UNVERIFIED) -> int:
    return _EXIT_BY_REASON.get(reason, _EXIT_BY_VERDICT[verdict])


CheckStatus = Literal["passed", "failed", "timed_out", "not_runnable", "no_tests"]


@dataclass(frozen=True, slots=True)
class CheckRun:
    status: CheckStatus
    exit_code: int | None
    seconds: float
    output: str

    @property
    def passed(self) -> bool:
        return self.status == "passed"


@dataclass(frozen=True, slots=True)
class CheckResult:
    command: str
    named: bool  # by the user, rather than detected
    before: CheckRun
    after: CheckRun
    # These two runs happen only when the patch touches tests.
    with_original_tests: CheckRun | None = None
    without_source_changes: CheckRun | None = None


@dataclass(frozen=True, slots=True)
class Evidence:
    checks: tuple[CheckResult, ...] = ()
    fixed: tuple[str, ...] = ()
    broken: tuple[str, ...] = ()
    still_failing: tuple[str, ...] = ()
    changed_tests: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Judgement:
    verdict: Verdict
    summary: str
    evidence: Evidence = field(default_factory=Evidence)


NOT_CHECKED = Judgement(Verdict.UNVERIFIED, "The run stopped before its work was checked.")
