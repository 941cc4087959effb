"""A model's view of the log. It only grows, so that each request starts with the one before and caches hit."""

from autodev.core.events import Briefed, CommandFinished, Event, Feedback, Replied
from autodev.core.messages import Message, Reply, Request, ToolResult, UserMessage


class Context:
    def __init__(self) -> None:
        self._messages: list[Message] = []
        self.request = Request("", self._messages, ())

    def read(self, event: Event) -> None:
        match event:
            case Briefed():
                self._messages = [Reply(turn) if n % 2 else UserMessage(turn) for n, turn in enumerate(event.example)]
                self.request = Request(event.system, self._messages, event.tools)
                self._tell(event.task)
            case Replied():
                self._messages.append(event.reply)
            case CommandFinished(call_id=str(call_id)):
                self._messages.append(ToolResult(call_id, event.output, event.failed))
            case CommandFinished(output=text) | Feedback(text=text):
                self._tell(text)

    def _tell(self, text: str) -> None:
        # Many chat templates demand alternating roles. A last message of the user's has not been sent yet.
        if self._messages and isinstance(last := self._messages[-1], UserMessage):
            self._messages[-1] = UserMessage(f"{last.text}\n\n{text}")
        else:
            self._messages.append(UserMessage(text))
