"""The tools that one agent is allowed, and the checks that a call goes through before it can run.

A parser checks the call's format. This module checks the number and types of its arguments, and then the permission.
The tool itself checks that the call makes sense, such as a range of lines that is in the file.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from autodev.core.errors import describe_invalid_fields
from autodev.core.messages import ToolSpec
from autodev.core.text import join_limited, suggestion
from autodev.tools.base import ToolDefinition
from autodev.tools.registry import TOOLS

_BY_NAME_OR_ALIAS = {name: tool for tool in TOOLS.values() for name in (tool.name, *tool.aliases)}


@dataclass(frozen=True)
class Command:
    """A valid call of a tool that the agent may use."""

    call_id: str | None  # None for a command written as text
    tool: ToolDefinition
    arguments: dict[str, Any]

    @property
    def may_change(self) -> bool:
        """Whether it could change a file or a git ref."""
        if self.tool.only_reads_if and self.tool.only_reads_if(self.arguments):
            return False
        return not self.tool.reads_only

    @property
    def publishes(self) -> bool:
        """Whether it sends work out of the run, as a push does."""
        return self.tool.publishes_if is not None and self.tool.publishes_if(self.arguments)


@dataclass(frozen=True)
class InvalidCommand:
    """A call that cannot run. The model gets `reason` as its result."""

    call_id: str | None
    reason: str


class Toolset:
    """One agent's tools and git operations."""

    def __init__(self, commands: Sequence[str], git: Sequence[str], external: Sequence[ToolDefinition] = ()) -> None:
        built_in = [TOOLS[name] for name in commands if name in TOOLS]
        usable = [tool for tool in built_in if git or not tool.git_operation]
        self.tools = {tool.name: tool for tool in (*usable, *external)}
        self.git = git

    def specs(self) -> tuple[ToolSpec, ...]:
        """Describe the tools for a model's API, with only the git operations that the agent may use."""
        specs = []
        for tool in self.tools.values():
            spec = tool.spec()
            if tool.git_operation:
                allowed = {tool.git_operation: {"type": "string", "enum": list(self.git)}}
                properties = spec.parameters["properties"] | allowed
                spec = replace(spec, parameters=spec.parameters | {"properties": properties})
            specs.append(spec)
        return tuple(specs)

    def find(self, name: str) -> ToolDefinition | None:
        """Find a tool even if the agent lacks it, so that it is told "you may not" and not "unknown tool"."""
        return self.tools.get(name) or _BY_NAME_OR_ALIAS.get(name)

    def validate(
        self, call_id: str | None, tool: ToolDefinition, arguments: str | dict[str, str], usage: str
    ) -> Command | InvalidCommand:
        """Check a call's arguments, which may be JSON text, and its permission. `usage` is the advice in an error."""
        as_json = arguments if isinstance(arguments, str) else json.dumps(arguments)
        try:
            values = tool.arguments.model_validate_json(as_json).model_dump(exclude_unset=True, exclude_none=True)
        except ValidationError as error:
            problem = f"the arguments of {tool.name} are not valid. {describe_invalid_fields(error)}."
            if "EOF while parsing" in problem:
                problem += " If the call was cut short, write less at a time."
            return self.refuse(call_id, tool, problem, usage)
        if tool.name not in self.tools:
            return self.refuse(call_id, tool, f"you may not use {tool.name}.", usage)
        if tool.git_operation and values[tool.git_operation] not in self.git:
            problem = f"you may not use git {values[tool.git_operation]}."
            return self.refuse(call_id, tool, problem, f"Use: {join_limited(self.git)}.")
        return Command(call_id, tool, values)

    def refuse(self, call_id: str | None, tool: ToolDefinition, problem: str, usage: str) -> InvalidCommand:
        """Refuse a call. The advice is `usage`, or the list of the agent's tools if this is not one of them."""
        advice = usage if tool.name in self.tools else f"Your commands are: {join_limited(self.tools, 30)}."
        return InvalidCommand(call_id, f"Nothing ran, as {problem} {advice}")

    def refuse_unknown(self, call_id: str | None, name: str) -> InvalidCommand:
        advice = f"{suggestion(name, self.tools)} Use: {join_limited(self.tools, 30)}."
        return InvalidCommand(call_id, f'Unknown tool "{name}".{advice}')
