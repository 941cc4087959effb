"""A function of the user's, as a tool. It runs in their own process, outside the sandbox."""

import asyncio
import inspect
import re
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_json

from autodev.core.errors import ToolError, UsageError
from autodev.core.text import join_limited
from autodev.tools.base import ExternalTool, ToolContext, ToolOutput
from autodev.tools.output import outcome_of_text
from autodev.tools.registry import TOOLS


def tool_from(function: Callable[..., Any]) -> ExternalTool:
    name = getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII) or name in TOOLS:
        raise UsageError(f'"{name}" cannot name a tool. Use a function whose name is a word, and no command\'s.')
    if not (description := inspect.getdoc(function)):
        raise UsageError(f"The tool {name} has no docstring, so the model cannot tell what it does. Add one.")

    @wraps(function)
    def bind(*args: Any, **kwargs: Any) -> Callable[[], Any]:
        return partial(function, *args, **kwargs)

    try:
        # Validating a function's arguments calls it, so this one stands in for it.
        adapter: TypeAdapter[Any] = TypeAdapter(cast(Any, bind))
        if (schema := adapter.json_schema()).get("type") != "object":
            raise UsageError(f"The tool {name} has an argument that cannot be given by name. Remove any * and /.")
    except (PydanticUserError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise UsageError(f"The tool {name} needs argument types that JSON can hold. {cause}") from None

    async def action(bench: ToolContext, /, **arguments: Any) -> ToolOutput:
        try:
            call = adapter.validate_python(arguments)
        except ValidationError as error:
            faults = (": ".join([*map(str, fault["loc"][:1]), fault["msg"]]) for fault in error.errors())
            raise ToolError(f"The arguments of {name} are not valid. {join_limited(faults, 5)}.") from None
        try:
            result = await asyncio.to_thread(_without_exit, call)
            result = await result if inspect.isawaitable(result) else result
            text, failed = result if isinstance(result, str) else to_json(result, fallback=str).decode(), False
        except (Exception, SystemExit) as error:
            text, failed = f"{name} raised {type(error).__name__}: {error}", True
        return await outcome_of_text(bench, text, failed)

    return ExternalTool.declare(name, description, schema, action)


def _without_exit(call: Callable[[], Any]) -> Any:
    """From a thread, `SystemExit` would end the event loop."""
    try:
        return call()
    except SystemExit as error:
        raise RuntimeError(f"It exited with {error.code}.") from None
