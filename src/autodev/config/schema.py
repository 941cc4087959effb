"""What a rules file may hold. The JSON Schema for editors derives from this.

The rules as a JSON Schema, for editors.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, model_validator
from pydantic_core import PydanticCustomError

from autodev.core.errors import UsageError
from autodev.core.settings import AgentSettings, Effort, GitOperation, Goal, SchedulerKind, Server
from autodev.core.text import join_limited, suggestion


@dataclass(frozen=True)
class KnownNames:
    """What the packages above this one know. Each function raises `UsageError` for a wrong value."""

    commands: Collection[str]
    presets: Collection[str]
    sandboxes: Collection[str]
    model: Callable[[str], object]
    base_url: Callable[[str], object]
    shell_command: Callable[[str], object]
    host: Callable[[str], object]


def _wrong(problem: str, *within: str | int) -> PydanticCustomError:
    """`within` leads from the value that is being checked to the one at fault."""
    return PydanticCustomError("rules", "{problem}", {"problem": problem, "within": within})


def _one_of(what: str, known: Callable[[KnownNames], Collection[str]], unless: str = "(?!)") -> BeforeValidator:
    def check(value: Any, info: ValidationInfo) -> Any:
        assert info.context
        if isinstance(value, str) and value not in (names := known(info.context)) and not re.fullmatch(unless, value):
            owner = f' for agent "{info.data["name"]}"' if "name" in (info.data or ()) else ""
            fix = suggestion(value, names) or f" Choose from: {join_limited(names, 30)}."
            raise _wrong(f'unknown {what} "{value}"{owner}.{fix}')
        return value

    return BeforeValidator(check)


def _passes(check_of: Callable[[KnownNames], Callable[[str], object]]) -> AfterValidator:
    def check(value: str, info: ValidationInfo) -> str:
        assert info.context
        try:
            check_of(info.context)(value)
        except UsageError as error:
            raise _wrong(str(error)) from None
        return value

    return AfterValidator(check)


def _name(value: str) -> str:
    if not re.fullmatch(r"\w[^][\x00-\x1f]{0,39}", value):
        raise _wrong(f'"{value}" cannot be a name. Start with a letter, and use up to 40 characters and no brackets.')
    return value


def _glob(value: str) -> str:
    if not value.strip("! ") or ".." in value.split("/") or "\\" in value or not value.isprintable():
        raise _wrong(f'"{value}" is not a pattern for paths in the repository. Write it like "tests/**".')
    return re.sub(r"^(!?)\./", r"\1/", value.strip())


def _grants_something(patterns: list[str]) -> list[str]:
    if patterns and patterns[0].startswith("!"):
        raise _wrong(f'"{patterns[0]}" can only take back what a pattern before it grants. Put "**" first.')
    return patterns


def _known_placeholders(value: str) -> str:
    if wrong := re.search(r"(?<!\$)\{(files?|paths|arg|arguments|tests?|targets)\}", value):
        raise _wrong(f"{wrong[0]} would not be filled in. Use {{path}}, {{args}} or {{target}}.")
    return value


def _variable(value: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(=[^\x00]*)?", value, re.ASCII):
        raise _wrong(f'"{value.partition("=")[0]}" is not the name of a variable. Write NAME, or NAME=value.')
    return value


def _workdir(value: str) -> str:
    path = posixpath.normpath(value)
    if not re.fullmatch(r"/(?!(proc|dev|sys|run|usr|bin|lib|etc|tmp)$|/).+", path) or not path.isprintable():
        raise _wrong(f'the copy cannot be put at "{value}". Give a whole path, such as /app.')
    return path


def _words(value: Any) -> Any:
    try:
        return shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        raise _wrong("a quote in this command is not closed. Close it.") from None


def _hosts_for_both(value: Any) -> Any:
    return {"agent": value} if isinstance(value, list) else value


def _or_short_for(key: str) -> BeforeValidator:
    return BeforeValidator(lambda value: {key: value} if isinstance(value, str) else value)


_SERVER_NAME = r"[A-Za-z][A-Za-z0-9_-]{0,23}"
CommandName = Annotated[str, _one_of("command", lambda known: known.commands, unless=rf"{_SERVER_NAME}\.\S+")]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Count = Annotated[int, Field(ge=1, le=10**12)]
Amount = Annotated[float, Field(gt=0, lt=1e12)]
Rate = Annotated[float, Field(ge=0, lt=1e12)]
ShellCommand = Annotated[Text, _passes(lambda known: known.shell_command)]
CommandTemplate = Annotated[ShellCommand, AfterValidator(_known_placeholders)]
Hosts = Annotated[list[Annotated[Text, _passes(lambda known: known.host)]], Field(max_length=200)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)


class PriceConfig(_Section):
    """Dollars per million tokens. Cached tokens cost as input unless you say."""

    input: Rate
    output: Rate
    cache_read: Rate | None = None
    cache_write: Rate | None = None


class ModelConfig(_Section):
    model: Annotated[Text, _passes(lambda known: known.model)] | None = None
    """PROVIDER:NAME, such as anthropic:claude-sonnet-5-6."""
    base_url: Annotated[Text, _passes(lambda known: known.base_url)] | None = None
    """The model's server."""
    effort: Annotated[Effort, _one_of("effort", lambda _: get_args(Effort))] | None = None
    """How hard the model thinks."""
    price: PriceConfig | None = None
    context_window: Annotated[int, Field(ge=2048, le=10**9)] | None = None
    """In tokens."""
    vision: bool | None = None
    """Whether the model sees images."""


class AgentConfig(ModelConfig):
    name: Annotated[str, AfterValidator(_name)]
    persona: Annotated[str, Field(max_length=16_000)] | None = None
    """Its role, in words addressed to it."""
    commands: Annotated[list[CommandName], Field(min_length=1)] = Field(default=list(AgentSettings.commands))
    """All that it is offered. An MCP server's tool is SERVER.TOOL, and all of them are SERVER.*."""
    protocol: Annotated[Literal["native", "text"], _one_of("protocol", lambda _: ("native", "text"))] | None = None
    """native tool calls, or commands as text. By default text for local:, else native."""
    git: list[Annotated[GitOperation, _one_of("git operation", lambda _: get_args(GitOperation))]] = Field(
        default=list(AgentSettings.git)
    )
    """What it may do with git, by any command. With `write: []`, by default only status, diff and log."""
    write: Annotated[
        list[Annotated[str, AfterValidator(_glob)]], Field(max_length=100), AfterValidator(_grants_something)
    ] = Field(default=["**"])
    """The paths that it may change, as in .gitignore. [] is none."""
    priority: Annotated[int, Field(ge=-(10**6), le=10**6)] = 0
    """Under the priority scheduler, the highest goes first."""


class SchedulerConfig(_Section):
    kind: Annotated[SchedulerKind, _one_of("scheduler", lambda _: get_args(SchedulerKind))]
    operations: Count = 1
    """Commands in one turn of round-robin."""


class CommandsConfig(_Section):
    """In place of the detected ones. {path}, {args} and {target} stand for the agent's arguments."""

    build: CommandTemplate | None = None
    run: CommandTemplate | None = None
    test: CommandTemplate | None = None
    syntax: CommandTemplate | None = None
    lint: CommandTemplate | None = None


class LimitsConfig(_Section):
    steps: Count | None = None
    tokens: Count | None = None
    cost_usd: Amount | None = None
    minutes: Amount | None = None
    check_seconds: Annotated[int, Field(ge=1, le=10**6)] | None = None
    """For each run of a check, and for build, test and lint."""
    memory_mb: Annotated[int, Field(ge=64, le=10**9)] | None = None
    """For each sandbox."""
    processes: Annotated[int, Field(ge=32, le=10**6)] | None = None
    """For each sandbox. Threads count too."""
    output_mb: Annotated[int, Field(ge=20, le=10**6)] | None = None
    """For each command."""


class NetworkConfig(_Section):
    setup: Hosts = Field(default=[])
    """For setup alone."""
    agent: Hosts = Field(default=[])
    """For the agents and the checks, and for setup too."""


class SandboxConfig(_Section):
    kind: Annotated[str, _one_of("sandbox", lambda known: known.sandboxes)] | None = None
    image: Text | None = None
    """An image's name, or the path of a Dockerfile or a devcontainer.json, from the repository's root."""
    workdir: Annotated[str, AfterValidator(_workdir)] | None = None
    """Where the copy appears, for an image that has the project installed there."""
    setup: Annotated[list[ShellCommand], Field(max_length=50)] | None = None
    """Shell commands that install the dependencies. They run once, at the repository's root."""
    network: (
        Annotated[NetworkConfig, BeforeValidator(_hosts_for_both, json_schema_input_type=NetworkConfig | Hosts)] | None
    ) = None
    """The hosts that can be reached. A plain list is for setup, the agents and the checks."""
    hide: Annotated[list[Annotated[str, AfterValidator(_glob)]], Field(max_length=100)] | None = None
    """Untracked paths to leave out of the copy, as in .gitignore, beside .env files and private keys."""
    env: Annotated[list[Annotated[str, AfterValidator(_variable)]], Field(max_length=100)] | None = None
    """NAME passes a variable of yours, and masks its value. NAME=value sets one."""


class McpServerConfig(_Section):
    """It runs outside the sandbox. ${NAME} in any of its texts stands for a variable of yours, which is masked."""

    name: Annotated[str, Field(pattern=f"^{_SERVER_NAME}$")]
    command: Annotated[list[Text], BeforeValidator(_words, json_schema_input_type=list[str] | str)] | None = None
    """A program and its arguments, for a server on standard input and output."""
    env: dict[str, str] = Field(default={})
    """Its variables, beside HOME, PATH and a few more."""
    url: Annotated[Text, Field(pattern=r"^(https?://|\$\{)")] | None = None
    """For a server over HTTP."""
    headers: dict[str, str] = Field(default={})
    timeout: Amount = Server.timeout
    """Seconds, for its start and for each call."""

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise _wrong(f'the MCP server "{self.name}" needs either a command or a url. Give one of the two.')
        return self


class Rules(ModelConfig):
    """AutoDev's rules."""

    preset: Annotated[str, _one_of("preset", lambda known: known.presets)] | None = None
    """Ready-made agents."""
    goal: Annotated[Goal, _one_of("goal", lambda _: get_args(Goal))] | None = None
    """What the run is for: a patch (the default), tests for the code that the objective names, or a review."""
    agents: Annotated[list[AgentConfig], Field(min_length=1, max_length=100)] | None = None
    scheduler: Annotated[SchedulerConfig, _or_short_for("kind")] | None = None
    """How agents take turns. By default token: each works until it hands off."""
    checks: Annotated[list[ShellCommand], Field(max_length=50)] | None = None
    """Shell commands that must pass."""
    commands: CommandsConfig | None = None
    limits: LimitsConfig | None = None
    sandbox: Annotated[SandboxConfig, _or_short_for("kind")] | None = None
    summarizer: Annotated[ModelConfig, _or_short_for("model")] | None = None
    """A cheap model that summarizes long output."""
    mcp: Annotated[list[McpServerConfig], Field(max_length=50)] | None = None
    """Servers whose tools can be granted to agents."""
    remote: Annotated[str, Field(pattern=r"^\w[\w./-]*$")] | None = None
    """The git remote that push goes to. By default origin."""

    @model_validator(mode="after")
    def _is_a_working_team(self) -> Self:
        agents = self.agents or []
        if agents and self.preset:
            problem = "agents would replace the preset's, with none of their permissions. Remove one of the two keys."
            raise _wrong(problem, "preset")
        names = [agent.name.casefold() for agent in agents]
        for number, name in enumerate(names):
            if name in names[:number]:
                problem = f'there is already an agent named "{agents[number].name}". Give each its own name.'
                raise _wrong(problem, "agents", number, "name")
        # Alone, an agent with tool calls stops by making none.
        needs_stop = len(agents) > 1 or any(agent.protocol == "text" for agent in agents)
        if needs_stop and not any("stop" in agent.commands for agent in agents):
            raise _wrong('nobody can stop, so the run would never end. Add "stop" to one agent\'s commands.', "agents")
        return self


def json_schema(known: KnownNames) -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Rules.model_json_schema()}
    sections, top = schema["$defs"], schema["properties"]

    def choice_in(section: Any, key: str) -> Any:
        return section["properties"][key]["anyOf"][0]

    sections["AgentConfig"]["properties"]["commands"]["items"]["anyOf"] = [
        {"enum": [*known.commands]},
        {"pattern": r"\."},
    ]
    choice_in(schema, "preset")["enum"] = list(known.presets)
    choice_in(sections["SandboxConfig"], "kind")["enum"] = list(known.sandboxes)
    # Each of these may be given by its main value alone.
    top["scheduler"]["anyOf"].append(sections["SchedulerConfig"]["properties"]["kind"])
    top["sandbox"]["anyOf"].append(choice_in(sections["SandboxConfig"], "kind"))
    top["summarizer"]["anyOf"].append(choice_in(sections["ModelConfig"], "model"))
    return json.dumps(schema, indent=2)
