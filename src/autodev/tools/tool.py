"""A tool is declared once, as a typed function. Its JSON Schema and its text form both derive from that."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pydantic import BaseModel, ConfigDict, create_model

from autodev.core.messages import Image, ToolSpec
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import Shell
from autodev.tools.documents import Documents
from autodev.verify.verifier import Verifier


@dataclass(frozen=True)
class Workbench:
    """What one agent's commands work with."""

    sandbox: Sandbox
    shell: Shell
    documents: Documents
    verifier: Verifier
    snapshot: Callable[[], Awaitable[str]]
    output_bytes: int  # the most that one result should add to the history


@dataclass(frozen=True)
class Outcome:
    text: str
    failed: bool = False
    stop: bool = False
    images: tuple[Image, ...] = ()


Action = Callable[..., Awaitable[Outcome]]


@dataclass(frozen=True)
class Tool:
    action: Action  # takes a `Workbench`, then the model's arguments; its docstring is the description
    name: str
    aliases: tuple[str, ...]
    block: str | None  # as text, the argument that comes in a fenced block
    prose: str | None  # as text, the argument that takes the rest of the line

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.action).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @property
    def description(self) -> str:
        return inspect.getdoc(self.action) or ""

    def spec(self) -> ToolSpec:
        schema = self.arguments.model_json_schema()
        properties = {name: _plain(field) for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        return ToolSpec(self.name, self.description, parameters)


def tool(
    *, aliases: tuple[str, ...] = (), block: str | None = None, prose: str | None = None
) -> Callable[[Action], Tool]:
    return lambda action: Tool(action, action.__name__, aliases, block, prose)


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Without titles and null alternatives, which cost tokens and which some servers refuse."""
    schema = schema | next(iter(schema.get("anyOf", ())), {})
    return {key: value for key, value in schema.items() if key not in ("anyOf", "title") and value is not None}
