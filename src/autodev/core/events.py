"""The events of a run's log.

Their fields are stored as they are. So a field may never be renamed, and a new one needs a default.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, Literal

from autodev.core.exam import Exam
from autodev.core.messages import Image, Reply, ToolSpec, Usage
from autodev.core.results import AttemptRank, StopReason, VerdictResult
from autodev.core.settings import Settings

FORMAT_VERSION = 1
# The agents' own work; a verification of somebody else's, by `autodev verify` or by the hook; or an examiner's work.
RunKind = Literal["run", "verify", "hook", "examiner"]


@dataclass(frozen=True, kw_only=True)
class _Timed:
    """The base of every event, which records when it happened."""

    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class Origin:
    """The state of the repository when the run started, or when it was rebased."""

    tree: str  # its files, committed or not
    head: str  # empty before the first commit
    branch: str  # empty when detached


@dataclass(frozen=True)
class RunStarted(_Timed):
    """The first event of every log."""

    run_id: str
    objective: str
    repository: str
    folder: str  # where commands start, relative to the repository
    origin: Origin
    settings: Settings
    format: int = FORMAT_VERSION
    kind: RunKind = "run"
    compared: str = ""  # for a verification, what is compared with what; for an examiner, the run that it serves
    type: Literal["run_started"] = "run_started"


@dataclass(frozen=True)
class Resumed(_Timed):
    """A stopped run goes on, perhaps with other settings."""

    run_id: str
    settings: Settings
    type: Literal["resumed"] = "resumed"


@dataclass(frozen=True)
class Forked(_Timed):
    """This run is a rewind of another. The events before this one happened in that run."""

    source: str
    step: int
    type: Literal["forked"] = "forked"


@dataclass(frozen=True)
class Rebased(_Timed):
    """The run's patch was merged with the user's later files, which are its base from here on."""

    step: int  # the last one before the rebase
    origin: Origin  # the new base
    earlier_tree: str  # the run's files before the merge
    tree: str  # its files after the merge, with any conflict markers
    conflicts: tuple[str, ...]  # the paths that the agents have to settle
    text: str  # for the agents
    type: Literal["rebased"] = "rebased"


@dataclass(frozen=True)
class UserMessageAdded(_Timed):
    """The user added a message to the objective. Like the objective, it is kept through every compaction."""

    text: str
    images: tuple[Image, ...] = ()
    type: Literal["user_said"] = "user_said"


@dataclass(frozen=True)
class PromptSet(_Timed):
    """An agent was given its system prompt, its tools and its task. Its history starts here."""

    agent: str
    system: str
    tools: tuple[ToolSpec, ...]
    example: tuple[str, ...]  # turns of the user and the model, alternating
    task: str
    type: Literal["briefed"] = "briefed"


@dataclass(frozen=True)
class ModelReplied(_Timed):
    """An agent's model replied. Each reply is one step."""

    step: int
    agent: str
    reply: Reply
    prose: str  # its text, less any commands written in it
    commands: int  # each gets a `CommandFinished`
    cost_usd: float | None
    type: Literal["replied"] = "replied"


@dataclass(frozen=True)
class CallFailed(_Timed):
    """A call of the model brought no reply."""

    agent: str
    error: str
    usage: Usage
    cost_usd: float | None
    retry_in: float | None = None  # seconds
    type: Literal["call_failed"] = "call_failed"


@dataclass(frozen=True)
class Compacted(_Timed):
    """An agent's history starts again, from its prompt, the user's messages and `memory`."""

    agent: str
    memory: str
    summary: str  # the part of it that a model wrote
    usage: Usage
    cost_usd: float | None
    type: Literal["compacted"] = "compacted"


@dataclass(frozen=True)
class ReasoningDropped(_Timed):
    """From here on, the earlier replies go to the model without their `native` part."""

    agent: str
    type: Literal["reasoning_dropped"] = "reasoning_dropped"


@dataclass(frozen=True)
class CommandStarted(_Timed):
    """An agent's command is about to run."""

    step: int
    agent: str
    call_id: str | None  # None for a command written as text
    name: str
    arguments: dict[str, Any]
    type: Literal["command_started"] = "command_started"


@dataclass(frozen=True)
class CommandFinished(_Timed):
    """A command has a result, as the model sees it. A command that was invalid has no `CommandStarted`."""

    step: int
    agent: str
    call_id: str | None
    output: str
    failed: bool
    images: tuple[Image, ...] = ()
    asks_to_stop: bool = False
    hands_off: bool = False
    type: Literal["command_finished"] = "command_finished"


@dataclass(frozen=True)
class QuestionAnswered(_Timed):
    """The user answered an agent's `ask`. Like the objective, the answer is kept through every compaction."""

    question: str
    text: str
    type: Literal["answered"] = "answered"


@dataclass(frozen=True)
class Summarized(_Timed):
    """A model summarized a command's output. This holds the cost; the summary is in the command's result."""

    usage: Usage
    cost_usd: float | None
    type: Literal["summarized"] = "summarized"


@dataclass(frozen=True)
class Committed(_Timed):
    """The agents' HEAD has moved, and the run's git directory holds its commits."""

    head: str
    type: Literal["committed"] = "committed"


@dataclass(frozen=True)
class Snapshot(_Timed):
    """The files after a step were saved as a git tree. Step 0 is the repository as the user left it."""

    step: int
    tree: str
    type: Literal["snapshot"] = "snapshot"


@dataclass(frozen=True)
class CheckStarted(_Timed):
    """A check began to run on one version of the files."""

    command: str
    copy: str  # which version of the files it runs on, in words
    type: Literal["check_started"] = "check_started"


@dataclass(frozen=True)
class Feedback(_Timed):
    """`agent` asked to stop, and the team is sent back to work with what the checks found."""

    agent: str
    text: str
    requests: tuple[str, ...] = ()  # the names of the requests in it that are made only once
    type: Literal["feedback"] = "feedback"


@dataclass(frozen=True)
class SystemReminder(_Timed):
    """AutoDev tells an agent something, such as that it is repeating itself or that the run was resumed."""

    agent: str
    text: str
    type: Literal["advice"] = "advice"


@dataclass(frozen=True)
class Notice(_Timed):
    """AutoDev tells the user something. The model does not see it."""

    text: str
    type: Literal["notice"] = "notice"


@dataclass(frozen=True)
class ExaminerSpent(_Timed):
    """The examiner, in its own run, called its model. That counts against this run's budget."""

    usage: Usage
    cost_usd: float | None
    type: Literal["examiner_spent"] = "examiner_spent"


@dataclass(frozen=True)
class Examined(_Timed):
    """The examiner has stopped, and these are its tests. The model does not see them."""

    exam: Exam
    text: str  # for the user
    type: Literal["examined"] = "examined"


@dataclass(frozen=True)
class ReviewStarted(_Timed):
    """This run reviews a branch. The branch is the run's step 0, and `base` is the tree without its changes."""

    base: str
    compared: str  # what is compared with what, in words
    type: Literal["review_started"] = "review_started"


@dataclass(frozen=True)
class Ranked(_Timed):
    """This run was one attempt of several. The budget is shared, so what the others spent counts here too."""

    attempt: int
    standings: tuple[AttemptRank, ...]  # the best first
    others_usage: Usage
    others_unpriced: Usage
    others_priced_usd: float | None
    type: Literal["ranked"] = "ranked"


@dataclass(frozen=True)
class RunFinished(_Timed):
    """The run stopped, with this verdict. It is the last event until the run is resumed."""

    stop_reason: StopReason
    judgement: VerdictResult
    error: str | None = None
    report: str = ""  # the final message of the agent that stopped
    type: Literal["run_finished"] = "run_finished"


Event = (
    RunStarted
    | Resumed
    | Forked
    | Rebased
    | UserMessageAdded
    | PromptSet
    | ModelReplied
    | CallFailed
    | Compacted
    | ReasoningDropped
    | CommandStarted
    | CommandFinished
    | QuestionAnswered
    | Summarized
    | Committed
    | Snapshot
    | CheckStarted
    | Feedback
    | SystemReminder
    | Notice
    | ExaminerSpent
    | Examined
    | ReviewStarted
    | Ranked
    | RunFinished
)


def opening_messages(log: Sequence[Event]) -> list[UserMessageAdded]:
    """Return the messages that came with a run's objective, such as its pictures."""
    opening = takewhile(lambda event: not isinstance(event, PromptSet), log)
    return [event for event in opening if isinstance(event, UserMessageAdded)]


def stored_exam(log: Sequence[Event]) -> Exam | None:
    """Return the examiner's latest tests in a log, if it has any."""
    return next((event.exam for event in reversed(log) if isinstance(event, Examined)), None)
