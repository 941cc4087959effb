"""The events that another agent's program sends to the hook, and the answers that it reads. docs/hook.md has both."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from autodev.core.errors import UsageError
from autodev.core.escaping import escape_controls, one_line

MAX_EVENT_BYTES = 16 * 2**20
TIMEOUT_SECONDS = 600  # that `install` asks the program to allow
PROMPT_EVENTS = ("UserPromptSubmit", "BeforeAgent")
# For each event that asks whether the agent may stop, the decision that says no.
STOP_EVENTS = {"Stop": "block", "AfterAgent": "deny"}
_ADVICE = "`autodev hook install` sets up the program that should call it."


@dataclass(frozen=True)
class HookEvent:
    """The fields of an event that the hook uses."""

    name: str
    session: str
    folder: Path
    prompt: str

    @classmethod
    def parse(cls, content: bytes) -> Self:
        if len(content) > MAX_EVENT_BYTES:
            raise UsageError(f"The hook's event is over {MAX_EVENT_BYTES >> 20} MB. Run `autodev verify` yourself.")
        try:
            data = json.loads(content)
        except (ValueError, RecursionError):
            raise UsageError(f"The hook's input is not JSON. {_ADVICE}") from None
        match data:
            case {"hook_event_name": str(name), "session_id": str(session), "cwd": str(folder)} if folder:
                return cls(name, session, Path(folder), prompt=str(data.get("prompt", "")))
        raise UsageError(f"The hook's event needs hook_event_name, session_id and cwd, each as text. {_ADVICE}")


@dataclass(frozen=True)
class HookAnswer:
    """What the hook has to say. With neither text, the program goes on and shows nothing."""

    to_user: str = ""
    to_agent: str = ""  # this sends the agent back to work

    @classmethod
    def nothing_verified(cls, cause: str) -> Self:
        return cls(to_user=f"AutoDev verified nothing. {cause}")

    def as_json(self, event_name: str = "") -> str:
        """Return the answer to an event. Codex refuses one that has any other key."""
        answer = {}
        if self.to_agent:
            answer = {"decision": STOP_EVENTS[event_name], "reason": escape_controls(self.to_agent)}
        if self.to_user:
            answer["systemMessage"] = one_line(self.to_user)
        return json.dumps(answer)
