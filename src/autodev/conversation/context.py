"""One agent's view of the log. Between compactions it only grows, so that caches hit and signed reasoning stays valid.

Its own steps are replies and results. Its teammates' are text, which any provider takes, whichever wrote them.
"""

import json
from dataclasses import replace
from textwrap import indent
from typing import TypeVar

from autodev.core import events
from autodev.core.messages import Message, Reply, Request, ToolResult, UserMessage, estimate_tokens
from autodev.core.text import truncate_middle
from autodev.tools.registry import TOOLS

MessageT = TypeVar("MessageT", UserMessage, ToolResult)
_CANNOT_SEE = "[There is an image here, but this model cannot see images.]"


class Context:
    """Builds an agent's next request from the events that it reads."""

    def __init__(self, agent: str, sees_images: bool, output_bytes: int) -> None:
        self.tokens = 0  # of the next request: the provider's last count, and an estimate of what came since
        self.estimated_message_tokens = 0  # of the history alone, whatever the provider has counted
        self.starting_tokens = 0  # before the first step
        self.image_sizes: list[int] = []  # of the images that a compaction would drop
        self._agent = agent
        self._output_bytes = output_bytes
        self._sees_images = sees_images
        self._prompt = events.PromptSet(agent="", system="", tools=(), example=(), task="")
        self._user_messages: list[UserMessage] = []
        self._memory: list[UserMessage] = []  # what the last compaction kept
        self._messages: list[Message] = []
        self._first_step: int | None = None  # an index into `_messages`

    @property
    def request(self) -> Request:
        return Request(self._prompt.system, tuple(self._messages), self._prompt.tools)

    @property
    def instructions(self) -> list[UserMessage]:
        """The task, and all that the user has added to it."""
        return [UserMessage(self._prompt.task), *self._user_messages]

    @property
    def steps(self) -> list[Message]:
        """The history from the first step on, its own or a teammate's. A compaction replaces this part."""
        return [] if self._first_step is None else self._messages[self._first_step :]

    def read(self, event: events.Event) -> None:
        is_teammates = getattr(event, "agent", self._agent) != self._agent
        if not is_teammates or isinstance(event, events.Feedback):
            self._read_directly(event)
        elif text := format_teammate_event(event, self._output_bytes):
            self._add_step(UserMessage(text))

    def _read_directly(self, event: events.Event) -> None:
        """Read an event that is about this agent, or about the whole team."""
        match event:
            case events.PromptSet():
                self._prompt = event
                self._restart()
            case events.Compacted():
                self._memory = [UserMessage(event.memory)]
                self._restart()
            case events.ReasoningDropped():
                self._messages = [replace(m, native={}) if isinstance(m, Reply) else m for m in self._messages]
            case events.UserMessageAdded():
                message = self._without_unseen_images(UserMessage(event.text, event.images))
                self._user_messages.append(message)
                self._add(message)
            case events.QuestionAnswered():
                # The history has the answer as the result of `ask`. This copy outlasts a compaction.
                answer = f"The user was asked: {event.question}\nTheir answer: {event.text}"
                self._user_messages.append(UserMessage(answer))
            case events.ModelReplied(reply=reply):
                self._add_step(reply)
                self.tokens = reply.usage.tokens or self.tokens
            case events.CommandFinished(call_id=str(call_id)):
                result = ToolResult(call_id, event.output, event.failed, event.images)
                self._add_step(self._without_unseen_images(result))
            case events.CommandFinished():
                self._add_step(self._without_unseen_images(UserMessage(event.output, event.images)))
            case events.Feedback() | events.SystemReminder() | events.Rebased():
                self._add(UserMessage(event.text))

    def _restart(self) -> None:
        """Start a new history: the example, the instructions, and what the last compaction kept."""
        self._messages = []
        self._first_step = None
        self.image_sizes = []
        self.estimated_message_tokens = 0
        self.tokens = estimate_tokens(UserMessage(f"{self._prompt.system}{self._prompt.tools}"))
        for number, turn in enumerate(self._prompt.example):
            self._add(Reply(turn) if number % 2 else UserMessage(turn))
        for message in (*self.instructions, *self._memory):
            self._add(message)
        self.starting_tokens = self.tokens

    def _add(self, message: Message) -> None:
        self._messages.append(message)
        tokens = estimate_tokens(message)
        self.tokens += tokens
        self.estimated_message_tokens += tokens

    def _add_step(self, message: Message) -> None:
        if self._first_step is None:
            self._first_step = len(self._messages)
        self._add(message)
        if not isinstance(message, Reply):
            self.image_sizes += [len(image.data) for image in message.images]

    def _without_unseen_images(self, message: MessageT) -> MessageT:
        """Replace a message's images with a note, if the model cannot see images."""
        if message.images and not self._sees_images:
            return replace(message, text=f"{message.text}\n{_CANNOT_SEE}", images=())
        return message


def format_teammate_event(event: events.Event, output_bytes: int) -> str | None:
    """Return the text by which an agent learns of a teammate's event, or None if it need not know.

    What the teammate says comes whole. Its commands and their results are cut short.
    """
    short = output_bytes // 8
    match event:
        case events.ModelReplied() if event.prose.strip():
            return _labelled(event.agent, "says", event.prose, output_bytes)
        case events.CommandStarted():
            tool = TOOLS.get(event.name)
            if tool and tool.kind == "message":
                return _labelled(event.agent, tool.verb, "".join(event.arguments.values()), output_bytes)
            arguments = json.dumps(event.arguments, ensure_ascii=False) if event.arguments else ""
            return _labelled(event.agent, "runs", f"{event.name} {arguments}", short)
        case events.CommandFinished() if not (event.hands_off or event.asks_to_stop):
            return _labelled(event.agent, "is told", event.output, short)
    return None


def _labelled(agent: str, verb: str, text: str, limit: int) -> str:
    """Put "[agent verb]" before the text. Its later lines are indented, so that none can pass for a label."""
    body = indent(truncate_middle(text.strip(), limit), "  ").lstrip()
    return f"[{agent} {verb}] {body}".rstrip()
