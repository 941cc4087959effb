"""From what a server complained of, in any of the APIs, to what can be done about it.

The one retry policy. The SDKs' own is off: it retries an empty account, and not a stream that breaks.
"""

import os
import random
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime

from autodev.core.errors import AccessRefused, ContextOverflow, ModelError, ReasoningRefused, TransientError, UsageError
from autodev.core.results import StopReason

_NO_CREDIT = re.compile(r"insufficient_quota|credit.balance|billing_error|spend_limit_|usage_limit_exceeded")
_FINAL_IN_A_STREAM = re.compile(r"invalid|validation|authentication|permission|not_found|policy|filter|image|mismatch")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|(prompt|input) is too long|maximum context length"
    r"|exceeds? (the )?(available )?context|input token count.* exceeds|request too large for"
)
_WINDOW = re.compile(r"(?:> |context length is |n_ctx'?\"?: |context size \(|tokens allowed \()(\d{3,})")
_REASONING = re.compile(
    r"bound to a different conversation|signature.*thinking|thinking.* block|encrypted.content|thought.signature"
    r"|reasoning_content|'reasoning' item|of type 'reasoning'|item with id 'rs_"
)
_MESSAGE_LENGTH = 500
FIRST_WAIT = 0.5
_LONGEST_WAIT = 60
_LONGEST_RETRY_AFTER = 3600
_RETRIES_AT_A_DOUBTFUL_ADDRESS = 2


class ApiErrorBody(Exception):
    """An error from the server. One that comes inside a 200 has no status, unless its code is one."""

    def __init__(self, body: object, status: int | None = None, headers: Mapping[str, str] | None = None) -> None:
        while True:
            if isinstance(body, list) and body:
                body = body[0]
            elif isinstance(body, dict) and body.get("error"):
                body = body["error"]
            else:
                break
        self._error = body if isinstance(body, dict) else {"message": body}
        self._headers = headers or {}
        code = str(self._error.get("code"))
        self._status = status if status and status >= 400 else int(code) if re.fullmatch(r"[45]\d\d", code) else None
        self._labels = str([self._error.get(key) for key in ("type", "code", "details")]).lower()
        self.message = str(self._error.get("message") or self._error or "no reason given")

    def as_error(self, server: str, key_advice: str) -> ModelError:
        status, everything = self._status, f"{self._labels} {self.message}".lower()
        message = " ".join(self.message.split())[:_MESSAGE_LENGTH].rstrip(".")
        said = f"{server} {f'answered {status}' if status else 'failed during its reply'}: {message}."
        if status == 402 or _NO_CREDIT.search(everything):
            return AccessRefused(f"{said} Add credit to the account, or raise its spending limit.")
        if status in (401, 403) or "authentication" in self._labels:
            return AccessRefused(f"{said} {key_advice}")
        if status == 413 or _OVERFLOW.search(everything):
            return self._overflow(said)
        if status in (400, 404) and _REASONING.search(everything):
            return ReasoningRefused(said)
        if self._is_transient():
            wait = _retry_after(self._headers)
            return TransientError(f"{said} It asks for a wait of {wait:,.0f} s." if wait and wait > 60 else said, wait)
        advice = " Check the model's name, and --base-url, which usually ends in /v1." if status == 404 else ""
        return ModelError(said + advice)

    def _overflow(self, said: str) -> ContextOverflow:
        overflow = ContextOverflow(said)
        if window := _WINDOW.search(f"{self.message} {self._error}"):
            overflow.window = int(window[1])
        if self._status == 413:
            # A limit on bytes. A shorter history may pass, but if none does, the server is at fault.
            overflow.reason = StopReason.MODEL_ERROR
        return overflow

    def _is_transient(self) -> bool:
        if (told := self._headers.get("x-should-retry")) in ("true", "false"):
            return told == "true"
        if self._status is None:
            return not _FINAL_IN_A_STREAM.search(self._labels)
        return self._status in (408, 409, 429) or self._status >= 500


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d{1,12}(\.\d+)?", value := headers.get(name, "").strip()):
            return float(value) * unit
    with suppress(ValueError):
        return max(parsedate_to_datetime(value).timestamp() - time.time(), 0)
    return None


@dataclass(frozen=True)
class RetryPolicy:
    retries: int
    idle_seconds: float

    @classmethod
    def from_environment(cls) -> "RetryPolicy":
        return cls(int(_number("AUTODEV_RETRIES", 10, least=0)), _number("AUTODEV_IDLE_TIMEOUT", 300, least=0.01))

    def wait(self, error: ModelError, failures: int, has_answered: bool) -> float | None:
        """The seconds until the next attempt, or None to give up."""
        if not isinstance(error, TransientError) or failures > self.retries:
            return None
        if error.wrong_address and not has_answered and failures > _RETRIES_AT_A_DOUBTFUL_ADDRESS:
            return None
        if error.retry_after is not None:
            return error.retry_after * random.uniform(1, 1.1) if error.retry_after <= _LONGEST_RETRY_AFTER else None
        return min(FIRST_WAIT * 2.0 ** min(failures - 1, 20), _LONGEST_WAIT) * random.uniform(0.75, 1.25)


def _number(variable: str, default: float, least: float) -> float:
    try:
        if least <= (number := float(os.environ.get(variable) or default)) <= 10**6:
            return number
    except ValueError:
        pass
    raise UsageError(f"{variable} must be a number from {least} to 1,000,000. Unset it to use {default}.")
