"""What the formats share."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Protocol

from autodev.core.errors import ModelError
from autodev.core.messages import Message, Reply, Request, ToolCall, Usage

Json = dict[str, Any]
NO_REPLY = "(no reply)"  # the APIs refuse an empty message


class ReplyReader(Protocol):
    usage: Usage  # as far as the server has reported it
    characters: int  # of output so far

    def add(self, event: Any) -> str:
        """Returns the prose that the event brought."""

    def finish(self, request: Request) -> Reply | None:
        """None if the stream ended early."""


@dataclass(frozen=True)
class WireFormat:
    name: str
    path: str
    opening: Callable[[Request], Json]  # the body without the history, which goes in the list under its last key
    turn: Callable[[Sequence[Message]], list[Json]]  # takes neighbouring messages of one type
    reader: Callable[[], ReplyReader]


class RequestEncoder:
    """Encodes each message once, so that a late step costs no more than an early one."""

    def __init__(self, format: WireFormat) -> None:
        self._format = format
        self._briefing: object = None
        self._opening = b""
        self._messages: list[Message] = []
        self._encoded = bytearray()

    def encode(self, request: Request) -> bytes:
        if list(request.messages[: len(self._messages)]) != self._messages:
            self._messages, self._encoded = [], bytearray()
        # The last turn may still grow, so it is not kept.
        *settled, last = (list(turn) for _, turn in groupby(request.messages[len(self._messages) :], type))
        for turn in settled:
            self._messages += turn
            self._encoded += self._turn(turn) + b", "
        if self._briefing != (briefing := (request.system, request.tools)):
            opening = json.dumps(self._format.opening(request)).encode().removesuffix(b"]}")
            self._briefing, self._opening = briefing, opening if opening.endswith(b"[") else opening + b", "
        return b"".join((self._opening, self._encoded, self._turn(last), b"]}"))

    def _turn(self, messages: list[Message]) -> bytes:
        return json.dumps(self._format.turn(messages)).encode()[1:-1]


def arguments_of(call: ToolCall) -> Json | None:
    """None if they are malformed. Servers would refuse every later request that held them."""
    try:
        arguments = json.loads(call.arguments, parse_constant=int)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def portable(name: str) -> str:
    """A call's id or a tool's name that every API takes, whichever model wrote it."""
    return name if re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) else hashlib.sha256(name.encode()).hexdigest()[:24]


def token_counts(prompt: int | None, output: int | None, read: int | None, written: int | None) -> Usage:
    """Servers leave counts out, and some leave the cached tokens out of the prompt's."""
    prompt, output, read, written = (max(int(count or 0), 0) for count in (prompt, output, read, written))
    return Usage(max(prompt, read + written), output, read, written)


def declined(why: str) -> ModelError:
    return ModelError(
        f"The model declined to go on ({why[:500].rstrip('.')}). Reword the objective, or use another model."
    )
