"""Whose turn it is, and whether the team asks to stop. Both are read from the log, so a resumed run keeps its turn.

Every scheduler is one rotation, in which no agent is skipped. They differ in its order and in what ends a turn.
"""

import math
from collections.abc import Sequence

from autodev.core import events
from autodev.core.results import StopReason
from autodev.core.settings import AgentSettings, Schedule


class Scheduler:
    """Follows the log, to tell which agent goes next."""

    def __init__(self, agents: Sequence[AgentSettings], schedule: Schedule) -> None:
        self.final_message: str | None = None  # set while the team asks to stop
        self._order = list(agents)
        if schedule.kind == "priority":
            self._order.sort(key=lambda agent: -agent.priority)
        self._positions = {agent.name: position for position, agent in enumerate(self._order)}
        self._commands_per_turn = schedule.operations if schedule.kind == "round-robin" else math.inf
        self._position = 0
        self._commands_this_turn = 0
        self._turn_is_over = False
        self._last_message = ""

    def next_agent(self) -> str:
        position = self._position + 1 if self._turn_is_over else self._position
        return self._order[position % len(self._order)].name

    def read(self, event: events.Event) -> None:
        match event:
            case events.ModelReplied() if event.agent in self._positions:
                self._read_reply(event)
            case events.CommandStarted(name="stop"):
                self._last_message = event.arguments.get("summary") or self._last_message
            case events.CommandFinished(hands_off=True):
                self._turn_is_over = True
            case events.CommandFinished(asks_to_stop=True):
                self.final_message = self._last_message
            case events.Feedback() | events.RunFinished(stop_reason=StopReason.GAVE_UP):
                self.final_message = None
                if self._order[self._position].is_read_only:
                    self._turn_is_over = True  # this agent cannot fix the work
            case events.UserMessageAdded():
                self._start_again()
            case events.Rebased() if event.conflicts:
                self._start_again()

    def _start_again(self) -> None:
        self.final_message = None
        self._position = 0
        self._commands_this_turn = 0
        self._turn_is_over = False

    def _read_reply(self, event: events.ModelReplied) -> None:
        position = self._positions[event.agent]
        if self._turn_is_over or position != self._position:
            self._commands_this_turn = 0
        self._position = position
        self._commands_this_turn += event.commands
        self._last_message = event.prose.strip()
        is_only_text = not event.commands and event.reply.ending != "paused"
        self._turn_is_over = is_only_text or self._commands_this_turn >= self._commands_per_turn
        # An agent that works alone asks to stop by giving no command. In a team, such a reply may be an objection.
        self.final_message = self._last_message if is_only_text and len(self._order) == 1 else None
