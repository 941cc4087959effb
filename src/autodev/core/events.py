"""The events of a run's log. Stored logs must keep opening, so a new field needs a default."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal

from autodev.core.messages import Reply, ToolSpec
from autodev.core.outcome import Judgement, StopReason

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class _Timed:
    time: float = field(default_factory=time.time)


@dataclass(frozen=True)
class RunStarted(_Timed):
    run_id: str
    objective: str
    repository: str
    folder: str  # where commands start, relative to the repository
    model: str
    preset: str
    sandbox: str
    checks: tuple[str, ...]
    check_timeout: int
    max_steps: int
    format: int = FORMAT_VERSION
    type: Literal["run_started"] = "run_started"


@dataclass(frozen=True)
class Briefed(_Timed):
    """The start of an agent's history."""

    agent: str
    system: str
    tools: tuple[ToolSpec, ...]
    example: tuple[str, ...]  # turns of the user and the model, alternating
    task: str
    type: Literal["briefed"] = "briefed"


@dataclass(frozen=True)
class Replied(_Timed):
    step: int
    agent: str
    reply: Reply
    prose: str  # its text, less any commands written in it
    type: Literal["replied"] = "replied"


@dataclass(frozen=True)
class CommandStarted(_Timed):
    step: int
    agent: str
    call_id: str | None  # None for a command written as text
    name: str
    arguments: dict[str, Any]
    type: Literal["command_started"] = "command_started"


@dataclass(frozen=True)
class CommandFinished(_Timed):
    """A command's result as the model sees it. A command that was refused has no `CommandStarted`."""

    step: int
    agent: str
    call_id: str | None
    output: str
    failed: bool
    type: Literal["command_finished"] = "command_finished"


@dataclass(frozen=True)
class Snapshot(_Timed):
    """The files after a step, as a git tree. Step 0 is the repository as the user left it."""

    step: int
    tree: str
    type: Literal["snapshot"] = "snapshot"


@dataclass(frozen=True)
class CheckStarted(_Timed):
    command: str
    copy: str  # which version of the files it runs on, in words
    type: Literal["check_started"] = "check_started"


@dataclass(frozen=True)
class Feedback(_Timed):
    """A verdict that goes back to the agent."""

    agent: str
    text: str
    type: Literal["feedback"] = "feedback"


@dataclass(frozen=True)
class Notice(_Timed):
    """Something that the user should know. The model does not see it."""

    text: str
    type: Literal["notice"] = "notice"


@dataclass(frozen=True)
class RunFinished(_Timed):
    stop_reason: StopReason
    judgement: Judgement
    error: str | None = None
    type: Literal["run_finished"] = "run_finished"


Event = (
    RunStarted
    | Briefed
    | Replied
    | CommandStarted
    | CommandFinished
    | Snapshot
    | CheckStarted
    | Feedback
    | Notice
    | RunFinished
)
