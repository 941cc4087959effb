"""Whose turn it is, and whether the team asks to stop. Both are read from the log, so a resumed run keeps its place.

Every scheduler is one rotation, in which nobody is skipped. They differ in its order and in what ends a turn.
"""

import math
from collections.abc import Sequence

from autodev.core import events
from autodev.core.results import StopReason
from autodev.core.settings import AgentSettings, Schedule


class Scheduler:
    def __init__(self, agents: Sequence[AgentSettings], schedule: Schedule) -> None:
        self.closing_words: str | None = None  # of a request to stop that nobody has objected to
        self._order = sorted(agents, key=lambda agent: -agent.priority * (schedule.kind == "priority"))
        self._positions = {agent.name: position for position, agent in enumerate(self._order)}
        self._operations = schedule.operations if schedule.kind == "round-robin" else math.inf
        self._position = self._used = 0
        self._turn_is_over = False
        self._said = ""

    def next(self) -> str:
        return self._order[(self._position + self._turn_is_over) % len(self._order)].name

    def read(self, event: events.Event) -> None:
        match event:
            case events.ModelReplied() if event.agent in self._positions:
                self._read_reply(event)
            case events.CommandStarted(name="stop"):
                self._said = event.arguments.get("summary") or self._said
            case events.CommandFinished():
                self._turn_is_over |= event.hands_off
                self.closing_words = self._said if event.asks_to_stop else self.closing_words
            case events.Feedback() | events.RunFinished(stop_reason=StopReason.GAVE_UP):
                # Whoever can change nothing cannot mend the work.
                self._turn_is_over |= self._order[self._position].is_read_only
                self.closing_words = None
            case events.UserMessageAdded():
                self._position = self._used = 0
                self._turn_is_over, self.closing_words = False, None

    def _read_reply(self, event: events.ModelReplied) -> None:
        position = self._positions[event.agent]
        earlier = 0 if self._turn_is_over or position != self._position else self._used
        self._position, self._used = position, earlier + event.commands
        self._said, self.closing_words = event.prose.strip(), None
        is_plain = not event.commands and event.reply.ending != "paused"
        self._turn_is_over = is_plain or self._used >= self._operations
        # In a team, a plain reply may be an objection.
        if is_plain and len(self._order) == 1:
            self.closing_words = self._said
