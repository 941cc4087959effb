"""The commands that one agent is offered, and the checks that each goes through before it can run.

A parser checks the format. Here come the arguments' number and types, then permission. The tool checks that the
command makes sense, such as a range of lines that is in the file, before it changes anything.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from autodev.core.messages import ToolSpec
from autodev.core.text import join_limited, suggestion
from autodev.tools.base import ToolDefinition
from autodev.tools.registry import TOOLS

_BY_ANY_NAME = {name: tool for tool in TOOLS.values() for name in (tool.name, *tool.aliases)}


@dataclass(frozen=True)
class Command:
    call_id: str | None
    tool: ToolDefinition
    arguments: dict[str, Any]

    @property
    def may_change(self) -> bool:
        only_views = self.tool.name == "str_replace_editor" and self.arguments["command"] == "view"
        return not (self.tool.reads_only or only_views)

    @property
    def is_push(self) -> bool:
        return self.tool.name == "git" and self.arguments["operation"] == "push"


@dataclass(frozen=True)
class InvalidCommand:
    call_id: str | None
    reason: str


class Toolset:
    def __init__(self, commands: Sequence[str], git: Sequence[str], outside: Sequence[ToolDefinition] = ()) -> None:
        self.tools = {name: TOOLS[name] for name in commands if name in TOOLS and (name != "git" or git)}
        self.tools |= {tool.name: tool for tool in outside}
        self.git = git

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._narrowed(tool.spec()) for tool in self.tools.values())

    def find(self, name: str) -> ToolDefinition | None:
        """Among all tools, so that one which is withheld can be called that."""
        return self.tools.get(name) or _BY_ANY_NAME.get(name)

    def unknown(self, call_id: str | None, name: str) -> InvalidCommand:
        return InvalidCommand(
            call_id, f'Unknown tool "{name}".{suggestion(name, self.tools)} Use: {join_limited(self.tools, 30)}.'
        )

    def bind(
        self, call_id: str | None, tool: ToolDefinition, arguments: str | dict[str, str], usage: str
    ) -> Command | InvalidCommand:
        try:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            bound = tool.arguments.model_validate_json(text).model_dump(exclude_unset=True, exclude_none=True)
        except ValidationError as error:
            faults = [
                ": ".join([*map(str, e["loc"][:1]), e["msg"].removeprefix("Value error, ")]) for e in error.errors()
            ]
            cut = " If the call was cut short, write less at a time." if "EOF while parsing" in faults[0] else ""
            return self.refuse(
                call_id, tool, f"the arguments of {tool.name} are not valid. {join_limited(faults, 5)}.{cut}", usage
            )
        if tool.name not in self.tools:
            return self.refuse(call_id, tool, f"you may not use {tool.name}.", usage)
        if tool.name == "git" and bound["operation"] not in self.git:
            return self.refuse(
                call_id, tool, f"you may not use git {bound['operation']}.", f"Use: {join_limited(self.git)}."
            )
        return Command(call_id, tool, bound)

    def refuse(self, call_id: str | None, tool: ToolDefinition, why: str, usage: str) -> InvalidCommand:
        fix = usage if tool.name in self.tools else f"Your commands are: {join_limited(self.tools, 30)}."
        return InvalidCommand(call_id, f"Nothing ran, as {why} {fix}")

    def _narrowed(self, spec: ToolSpec) -> ToolSpec:
        if spec.name != "git":
            return spec
        properties = spec.parameters["properties"] | {"operation": {"type": "string", "enum": list(self.git)}}
        return replace(spec, parameters=spec.parameters | {"properties": properties})
