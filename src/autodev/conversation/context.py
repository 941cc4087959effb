"""One agent's view of the log. Between compactions it only grows, so that caches hit and signed reasoning stays valid.

Its own steps are replies and results. Its teammates' are text, which any provider takes, whichever wrote them.

A teammate's step, as an agent is told of it.
"""

import json
from dataclasses import replace
from textwrap import indent
from typing import TypeVar

from autodev.core import events
from autodev.core.messages import Message, Reply, Request, ToolResult, UserMessage, estimate_tokens
from autodev.core.text import truncate_middle

_Shown = TypeVar("_Shown", UserMessage, ToolResult)
_CANNOT_SEE = "[There is an image here, but this model cannot see images.]"
_SPEECH = {"talk": "says", "ask": "asks the user", "handoff": "hands off", "stop": "asks to stop"}


class Context:
    def __init__(self, agent: str, sees_images: bool, output_bytes: int) -> None:
        self.tokens = 0  # of the next request: the provider's last count, and an estimate of what came since
        self.starting_tokens = 0
        self.image_sizes: list[int] = []  # of those that a compaction would drop
        self._agent = agent
        self._output_bytes = output_bytes
        self._work_start: int | None = None
        self._sees_images = sees_images
        self._briefing = events.PromptSet("", "", (), (), "")
        self._said: list[UserMessage] = []
        self._memory: list[UserMessage] = []
        self._messages: list[Message] = []

    @property
    def request(self) -> Request:
        return Request(self._briefing.system, tuple(self._messages), self._briefing.tools)

    @property
    def instructions(self) -> list[UserMessage]:
        """The task, and all that the user has added to it."""
        return [UserMessage(self._briefing.task), *self._said]

    @property
    def work(self) -> list[Message]:
        """The history from the first step on, its own or a teammate's."""
        return [] if self._work_start is None else self._messages[self._work_start :]

    def read(self, event: events.Event) -> None:
        if getattr(event, "agent", self._agent) == self._agent or isinstance(event, events.Feedback):
            self._read_own(event)
        elif heard := format_teammate_event(event, self._output_bytes):
            self._add_work(UserMessage(heard))

    def _read_own(self, event: events.Event) -> None:
        match event:
            case events.PromptSet():
                self._briefing = event
                self._start()
            case events.Compacted():
                self._memory = [UserMessage(event.memory)]
                self._start()
            case events.ReasoningDropped():
                self._messages = [replace(m, native={}) if isinstance(m, Reply) else m for m in self._messages]
            case events.UserMessageAdded():
                self._said.append(self._visible(UserMessage(event.text, event.images)))
                self._add(self._said[-1])
            case events.QuestionAnswered():
                self._said.append(UserMessage(f"The user was asked: {event.question}\nTheir answer: {event.text}"))
            case events.ModelReplied(reply=reply):
                self._add_work(reply)
                self.tokens = reply.usage.tokens or self.tokens
            case events.CommandFinished(call_id=str(call_id)):
                self._add_work(self._visible(ToolResult(call_id, event.output, event.failed, event.images)))
            case events.CommandFinished():
                self._add_work(self._visible(UserMessage(event.output, event.images)))
            case events.Feedback() | events.SystemReminder():
                self._add(UserMessage(event.text))

    def _start(self) -> None:
        self._messages, self.image_sizes, self._work_start = [], [], None
        self.tokens = estimate_tokens(UserMessage(f"{self._briefing.system}{self._briefing.tools}"))
        example = (Reply(turn) if n % 2 else UserMessage(turn) for n, turn in enumerate(self._briefing.example))
        for message in (*example, *self.instructions, *self._memory):
            self._add(message)
        self.starting_tokens = self.tokens

    def _add(self, message: Message) -> None:
        self._messages.append(message)
        self.tokens += estimate_tokens(message)

    def _add_work(self, message: Message) -> None:
        if self._work_start is None:
            self._work_start = len(self._messages)
        self._add(message)
        if not isinstance(message, Reply):
            self.image_sizes += (len(image.data) for image in message.images)

    def _visible(self, message: _Shown) -> _Shown:
        if message.images and not self._sees_images:
            return replace(message, text=f"{message.text}\n{_CANNOT_SEE}", images=())
        return message


def format_teammate_event(event: events.Event, output_bytes: int) -> str | None:
    """Words come whole, and commands and results short. Indented, no text can pass for another agent's."""

    def told(agent: str, what: str, text: str, most: int) -> str:
        return f"[{agent} {what}] {indent(truncate_middle(text.strip(), most), '  ').lstrip()}".rstrip()

    match event:
        case events.ModelReplied() if event.prose.strip():
            return told(event.agent, "says", event.prose, output_bytes)
        case events.CommandStarted() if event.name in _SPEECH:
            return told(event.agent, _SPEECH[event.name], "".join(event.arguments.values()), output_bytes)
        case events.CommandStarted():
            arguments = json.dumps(event.arguments, ensure_ascii=False) if event.arguments else ""
            return told(event.agent, "runs", f"{event.name} {arguments}", output_bytes // 8)
        case events.CommandFinished() if not (event.hands_off or event.asks_to_stop):
            return told(event.agent, "is told", event.output, output_bytes // 8)
    return None
