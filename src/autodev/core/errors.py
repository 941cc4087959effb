"""Errors, split by who can act on them. Each message names the cause and the next step."""

from autodev.core.outcome import StopReason


class AutoDevError(Exception):
    """Ends the command, and is shown to the user without a traceback."""

    reason = StopReason.SYSTEM_ERROR


class UsageError(AutoDevError):
    reason = StopReason.USAGE_ERROR


class ModelError(AutoDevError):
    reason = StopReason.MODEL_ERROR


class SandboxError(AutoDevError):
    reason = StopReason.SANDBOX_ERROR


class ConflictError(AutoDevError):
    """The patch does not fit the user's files as they are now."""

    reason = StopReason.APPLY_FAILED


class ToolError(Exception):
    """Goes back to the model as a command's result, and the run goes on."""
