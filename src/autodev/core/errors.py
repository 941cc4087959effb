"""Errors, split by who can act on them. Each message names the cause and the next step."""

import errno
import os
import sys

from autodev.core.messages import Usage
from autodev.core.results import StopReason


class AutoDevError(Exception):
    """Ends the command, and is shown to the user without a traceback."""

    reason = StopReason.SYSTEM_ERROR


class UsageError(AutoDevError):
    reason = StopReason.USAGE_ERROR


class ModelError(AutoDevError):
    """A call of the model failed. Only a `TransientError` is worth the same call again."""

    reason = StopReason.MODEL_ERROR
    usage = Usage()  # what the failed call used all the same


class AccessRefused(ModelError):
    """A bad key or an empty account, which would fail any other request too."""


class TransientError(ModelError):
    def __init__(self, message: str, retry_after: float | None = None, wrong_address: bool = False) -> None:
        super().__init__(message)
        self.retry_after = retry_after
        self.wrong_address = wrong_address  # a mistyped address would give this error too


class ContextOverflow(ModelError):
    reason = StopReason.CONTEXT_LIMIT
    window: int | None = None  # in tokens, if the server said


class ReasoningRefused(ModelError):
    """The provider will not take the reasoning in the history."""


class LimitReached(AutoDevError):
    def __init__(self, reason: StopReason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Interrupted(AutoDevError):
    reason = StopReason.INTERRUPTED

    def __init__(self) -> None:
        super().__init__("Interrupted.")


class SandboxError(AutoDevError):
    reason = StopReason.SANDBOX_ERROR


class SetupFailed(SandboxError):
    """One of the setup commands did."""


class ConflictError(AutoDevError):
    """The patch does not fit the user's files as they are now."""

    reason = StopReason.APPLY_FAILED


class ToolError(Exception):
    """Goes back to the model as a command's result, and the run goes on."""


def require_extra(extra: str, user: str, *packages: str) -> None:
    from importlib.util import find_spec

    if not all(map(find_spec, packages)):
        install = "pipx install --force" if "pipx" in sys.prefix else "pip install"
        raise UsageError(f'{user} needs the "{extra}" extra. In your clone of AutoDev, run: {install} ".[{extra}]"')


def is_full_disk(error: BaseException) -> bool:
    """By the text, so that git's errors count too."""
    return any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))


def to_user_error(error: Exception) -> AutoDevError:
    if is_full_disk(error) and not isinstance(error, ModelError):
        return AutoDevError(
            f"The disk is full ({error}). Free some space where AUTODEV_HOME is; `autodev runs --prune` may help."
        )
    if isinstance(error, AutoDevError):
        return error
    return AutoDevError(
        str(error) if isinstance(error, OSError) else f"AutoDev has a bug. Please report this: {error!r}"
    )
