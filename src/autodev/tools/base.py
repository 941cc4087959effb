"""A tool is declared once, as a typed function. Its JSON Schema and its text form both derive from that.

Arguments that several commands share, in each form that models give them.
"""

import inspect
import re
import shlex
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Protocol, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, RootModel, create_model

from autodev.core.errors import ToolError
from autodev.core.messages import Image, ToolSpec
from autodev.retrieval.retriever import Retriever
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import Shell
from autodev.tools.diagnostics import EditDiagnostics
from autodev.tools.file_access import FileAccess
from autodev.verification.verifier import Verifier
from autodev.workspace.permissions import Permissions
from autodev.workspace.workspace import Workspace

_RANGE = re.compile(r"(\d{1,9})(?:\s*[-:,]\s*(\d{1,9}))?")


class HostServices(Protocol):
    """What AutoDev does for an agent beyond the sandbox."""

    async def ask(self, question: str) -> str | None:
        """None if nobody answers."""

    async def push(self) -> str:
        """Returns where it went."""

    def mask(self, text: str) -> str:
        """Without the run's secrets."""


@dataclass(frozen=True)
class ToolContext:
    """What one agent's commands work with."""

    sandbox: Sandbox
    shell: Shell
    documents: FileAccess
    problems: EditDiagnostics
    verifier: Verifier
    snapshot: Callable[[], Awaitable[str]]
    output_bytes: int  # the most that one result should add to the history
    permissions: Permissions
    speaks_text: bool  # as small models do, which copy line numbers into what they write, and need more prompting
    workspace: Workspace
    retriever: Retriever
    outside: HostServices


@dataclass(frozen=True)
class ToolOutput:
    text: str
    failed: bool = False
    refused: bool = False  # it did nothing, unlike a program that ran and failed
    stop: bool = False
    hands_off: bool = False
    images: tuple[Image, ...] = ()
    uncut: str = ""  # the output, where `text` had no room for all of it


Action = Callable[..., Awaitable[ToolOutput]]


@dataclass(frozen=True)
class ToolDefinition:
    action: Action  # takes a `ToolContext`, then the model's arguments; its docstring is the description
    name: str
    aliases: tuple[str, ...]
    reads_only: bool  # it can change no file and no ref
    # As text: the arguments that come in fenced blocks, and the one that takes the rest of the line or else a block.
    blocks: tuple[str, ...]
    rest: str | None
    as_json: bool  # for a tool whose arguments have no natural order

    @cached_property
    def arguments(self) -> type[BaseModel]:
        _, *parameters = inspect.signature(self.action).parameters.values()
        fields: dict[str, Any] = {
            p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters
        }
        return create_model(self.name, __config__=ConfigDict(extra="forbid"), **fields)

    @property
    def argument_names(self) -> list[str]:
        return list(self.arguments.model_fields)

    @property
    def description(self) -> str:
        return inspect.getdoc(self.action) or ""

    def spec(self) -> ToolSpec:
        schema = self.arguments.model_json_schema()
        properties = {name: _plain(field) for name, field in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        return ToolSpec(self.name, self.description, parameters)


@dataclass(frozen=True)
class ExternalTool(ToolDefinition):
    """One that runs beyond the sandbox. It brings a JSON Schema, and checks its own arguments."""

    declared: ToolSpec

    @classmethod
    def declare(cls, name: str, description: str, schema: dict[str, Any], action: Action) -> Self:
        spec = ToolSpec(name, description, {"properties": {}, **schema, "type": "object"})
        return cls(action, name, aliases=(), reads_only=False, blocks=(), rest=None, as_json=True, declared=spec)

    @cached_property
    def arguments(self) -> type[BaseModel]:
        return RootModel[dict[str, Any]]

    @property
    def argument_names(self) -> list[str]:
        return list(self.declared.parameters["properties"])

    @property
    def description(self) -> str:
        return self.declared.description

    def spec(self) -> ToolSpec:
        return self.declared


def tool(
    name: str | None = None,
    *,
    aliases: tuple[str, ...] = (),
    reads_only: bool = False,
    blocks: tuple[str, ...] = (),
    rest: str | None = None,
    as_json: bool = False,
) -> Callable[[Action], ToolDefinition]:
    return lambda action: ToolDefinition(action, name or action.__name__, aliases, reads_only, blocks, rest, as_json)


def _plain(schema: dict[str, Any]) -> dict[str, Any]:
    """Without titles and null alternatives, which cost tokens and which some servers refuse."""
    schema = schema | next(iter(schema.get("anyOf", ())), {})
    return {key: value for key, value in schema.items() if key not in ("anyOf", "title") and value is not None}


def _as_range(value: Any) -> Any:
    parts = value if isinstance(value, list) else [value]
    text = None if value in (None, "") else "-".join(map(str, parts))
    if text is not None and not _RANGE.fullmatch(text):
        raise ValueError(f'"{text[:50]}" is not a line or a range such as 3-7. Put a path that has spaces in quotes')
    return text


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("it cannot hold a NUL character")
    return text


Words = Annotated[str, AfterValidator(_without_nul)]
Lines = Annotated[str | None, BeforeValidator(_as_range), Field(description="A line, or a range such as 3-7")]
Args = Annotated[
    Words,
    BeforeValidator(lambda value: shlex.join(map(str, value)) if isinstance(value, list) else value),
    Field(description="As on a command line"),
]


def first_and_last(lines: str) -> tuple[int, int]:
    match = _RANGE.fullmatch(lines)
    assert match
    return int(match[1]), int(match[2] or match[1])


def split_args(args: str) -> list[str]:
    """No shell sees them, so `;`, `|` and `$` are plain text."""
    try:
        return shlex.split(args)
    except ValueError as error:
        raise ToolError(f"Nothing ran, as the arguments cannot be read: {error}. Check the quotes.") from None
