"""Detecting an agent that repeats itself, as opposed to one that works or waits."""

import re
from collections import deque
from dataclasses import dataclass, field

from autodev.core import events
from autodev.core.errors import LimitReached
from autodev.core.log import Log
from autodev.core.results import StopReason

_CYCLES = {1: 4, 2: 3, 3: 3}  # a cycle's length in steps, and how many rounds of it make a loop
_MAX_INVALID_REPLIES = 3
_INVALID_REPLIES_LOOP = 0  # the id of that loop; any other has a hash of its steps for an id
_DURATION = re.compile(r" in \d+\.\d+s\b")  # all that differs between two runs of the same tests
_REPEATING = (
    "You are repeating the same steps with the same results. Try a different approach, or stop and say what is in the "
    "way. To wait for something, use one command that ends when it is ready. If you go on repeating, the run will end."
)
_INVALID = (
    "None of your last replies could be run. Read the errors above, and make one small call in the form that they "
    "ask for. If this goes on, the run will end."
)


@dataclass
class _Step:
    """One reply of the agent's, reduced to what tells it from another."""

    # The files that it started from, what teammates did before it, then each command and result. So a command that
    # keeps changing files is no loop, and nor is waiting for a teammate who makes progress.
    trace: list[str] = field(default_factory=list)
    commands: int = 0
    ran: bool = False


class StuckDetector:
    """Follows the log, and warns an agent that goes round in a loop. If it repeats the same loop, the run ends."""

    def __init__(self, agent: str, log: Log) -> None:
        self._agent = agent
        self._log = log
        self._tree = ""
        self._teammates_trace: list[str] = []
        self._steps: deque[_Step] = deque(maxlen=max(length * rounds for length, rounds in _CYCLES.items()))
        self._warned_of: set[int] = set()
        log.follow(self._read)

    def check(self) -> None:
        """Log a warning for a new loop, or raise `LimitReached` for one that the agent was warned of."""
        loop = self._find_loop()
        if loop is None:
            return
        is_invalid = loop == _INVALID_REPLIES_LOOP
        if loop in self._warned_of:
            what = "sending replies that cannot be run" if is_invalid else "repeating the same steps"
            raise LimitReached(
                StopReason.STUCK,
                f"The {self._agent} is stuck: it went on {what} after a warning. A hint or another model may help.",
            )
        self._warned_of.add(loop)
        self._log.append(events.SystemReminder(self._agent, _INVALID if is_invalid else _REPEATING))

    def _find_loop(self) -> int | None:
        """Return the id of the loop that the latest steps form, if they form one."""
        latest = list(self._steps)[-_MAX_INVALID_REPLIES:]
        if len(latest) == _MAX_INVALID_REPLIES and all(step.commands and not step.ran for step in latest):
            return _INVALID_REPLIES_LOOP
        for length, rounds in _CYCLES.items():
            traces = [tuple(step.trace) for step in self._steps][-length * rounds :]
            if len(traces) == length * rounds and traces[length:] == traces[:-length]:
                return hash(frozenset(traces))
        return None

    def _read(self, event: events.Event) -> None:
        match event:
            case events.Snapshot():
                self._tree = event.tree
            case events.Rebased():
                self._tree = event.tree
                self._steps.clear()
            case events.ModelReplied() if event.agent == self._agent:
                self._steps.append(_Step([self._tree, *self._teammates_trace], event.commands))
                self._teammates_trace = []
            case events.CommandStarted() | events.CommandFinished() if event.agent != self._agent:
                self._teammates_trace.append(str(hash(_signature(event))))
            case events.CommandStarted() if self._steps:
                self._steps[-1].trace.append(_signature(event))
                self._steps[-1].ran = True
                self._warned_of.discard(_INVALID_REPLIES_LOOP)
            case events.CommandFinished() if self._steps:
                self._steps[-1].trace.append(_signature(event))
            case events.SystemReminder(agent=self._agent) | events.Feedback() | events.UserMessageAdded():
                self._steps.clear()


def _signature(event: events.CommandStarted | events.CommandFinished) -> str:
    """Return the part of a call or a result that is compared between steps."""
    if isinstance(event, events.CommandStarted):
        return f"{event.name} {event.arguments}"
    return "".join((_DURATION.sub("", event.output), *(image.data for image in event.images)))
