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
from autodev.core.text import listed, suggestion
from autodev.tools.library import TOOLS
from autodev.tools.tool import Tool

_BY_ANY_NAME = {name: tool for tool in TOOLS.values() for name in (tool.name, *tool.aliases)}


@dataclass(frozen=True)
class Command:
    call_id: str | None
    tool: Tool
    arguments: dict[str, Any]

    @property
    def may_change(self) -> bool:
        only_views = self.tool.name == "str_replace_editor" and self.arguments["command"] == "view"
        return not (self.tool.reads_only or only_views)

    @property
    def is_push(self) -> bool:
        return self.tool.name == "git" and self.arguments["operation"] == "push"


@dataclass(frozen=True)
class Refusal:
    call_id: str | None
    reason: str


class Offer:
    def __init__(self, commands: Sequence[str], git: Sequence[str], outside: Sequence[Tool] = ()) -> None:
        self.tools = {name: TOOLS[name] for name in commands if name in TOOLS and (name != "git" or git)}
        self.tools |= {tool.name: tool for tool in outside}
        self.git = git

    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(self._narrowed(tool.spec()) for tool in self.tools.values())

    def find(self, name: str) -> Tool | None:
        """Among all tools, so that one which is withheld can be called that."""
        return self.tools.get(name) or _BY_ANY_NAME.get(name)

    def unknown(self, call_id: str | None, name: str) -> Refusal:
        return Refusal(call_id, f'Unknown tool "{name}".{suggestion(name, self.tools)} Use: {listed(self.tools, 30)}.')

    def bind(self, call_id: str | None, tool: Tool, arguments: str | dict[str, str], usage: str) -> Command | Refusal:
        try:
            text = arguments if isinstance(arguments, str) else json.dumps(arguments)
            bound = tool.arguments.model_validate_json(text).model_dump(exclude_unset=True, exclude_none=True)
        except ValidationError as error:
            faults = [
                ": ".join([*map(str, e["loc"][:1]), e["msg"].removeprefix("Value error, ")]) for e in error.errors()
            ]
            cut = " If the call was cut short, write less at a time." if "EOF while parsing" in faults[0] else ""
            return self.refuse(
                call_id, tool, f"the arguments of {tool.name} are not valid. {listed(faults, 5)}.{cut}", usage
            )
        if tool.name not in self.tools:
            return self.refuse(call_id, tool, f"you may not use {tool.name}.", usage)
        if tool.name == "git" and bound["operation"] not in self.git:
            return self.refuse(call_id, tool, f"you may not use git {bound['operation']}.", f"Use: {listed(self.git)}.")
        return Command(call_id, tool, bound)

    def refuse(self, call_id: str | None, tool: Tool, why: str, usage: str) -> Refusal:
        fix = usage if tool.name in self.tools else f"Your commands are: {listed(self.tools, 30)}."
        return Refusal(call_id, f"Nothing ran, as {why} {fix}")

    def _narrowed(self, spec: ToolSpec) -> ToolSpec:
        if spec.name != "git":
            return spec
        properties = spec.parameters["properties"] | {"operation": {"type": "string", "enum": list(self.git)}}
        return replace(spec, parameters=spec.parameters | {"properties": properties})
