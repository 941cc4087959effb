"""What the user chose for a run, by rules files and flags. It is stored with the run, for `resume`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, Self, get_args

DEFAULT_MAX_COST = 10.0
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
GitOperation = Literal["status", "diff", "log", "branch", "commit", "merge", "push"]
SchedulerKind = Literal["token", "round-robin", "priority"]
Goal = Literal["patch", "tests", "review"]
LOCAL_GIT: tuple[GitOperation, ...] = tuple(name for name in get_args(GitOperation) if name != "push")
READING_GIT: tuple[GitOperation, ...] = ("status", "diff", "log")
VARIABLE = re.compile(r"\$\{(\w+)\}")


def names_a_file(image: str) -> bool:
    """No image's name can look like any of these."""
    return bool(re.search(r"^[./~]|Dockerfile[^/:]*$|Containerfile[^/:]*$|\.(dockerfile|json)$", image))


@dataclass(frozen=True)
class TokenPrices:
    """USD per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float


@dataclass(frozen=True)
class ModelChoice:
    """None leaves a choice to the provider, or to what is known of the model."""

    model: str = ""
    base_url: str | None = None
    effort: str | None = None
    price: TokenPrices | None = None
    context_window: int | None = None
    vision: bool | None = None

    def overlaid(self, layer: Mapping[str, Any]) -> Self:
        """What described a model goes when the model does. Above all, a key must not go to another's server."""
        lower, model = self, layer.get("model", self.model)
        if self.model and model != self.model:
            lower = replace(lower, effort=None, price=None, context_window=None, vision=None)
            if model.partition(":")[0] != self.model.partition(":")[0]:
                lower = replace(lower, base_url=None)
        return replace(lower, **layer)


@dataclass(frozen=True, kw_only=True)
class AgentSettings(ModelChoice):
    """What it leaves unsaid of its model comes from the run's."""

    name: str
    persona: str = ""
    commands: tuple[str, ...] = ("bash", "str_replace_editor")
    protocol: Literal["native", "text"] | None = None  # None: as suits the model
    git: tuple[GitOperation, ...] = LOCAL_GIT
    write: tuple[str, ...] | None = None  # None: everything
    priority: int = 0

    @property
    def is_read_only(self) -> bool:
        return self.write == ()


@dataclass(frozen=True)
class Schedule:
    kind: SchedulerKind = "token"
    operations: int = 1  # in one turn of round-robin


@dataclass(frozen=True)
class Server:
    """An MCP server: a command, or a URL."""

    name: str
    command: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    timeout: float = 120

    @property
    def variables(self) -> list[str]:
        """Those written as ${NAME}. They are filled in only when it starts, so that no value is stored."""
        return VARIABLE.findall("\n".join([*self.command, self.url, *self.env.values(), *self.headers.values()]))


@dataclass(frozen=True)
class Settings(ModelChoice):
    preset: str | None = None  # None where a rules file declares the agents
    goal: Goal = "patch"
    agents: tuple[AgentSettings, ...] = ()
    scheduler: Schedule = Schedule()
    commands: dict[str, str] = field(default_factory=dict)  # in place of the detected build, run, test, syntax and lint
    summarizer: ModelChoice | None = None
    servers: tuple[Server, ...] = ()
    remote: str = "origin"
    sandbox: str = "auto"
    image: str | None = None  # a name, or the path of a Dockerfile or a devcontainer.json
    workdir: str | None = None  # where the copy appears; None: at the repository's own path
    setup: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    setup_hosts: tuple[str, ...] = ()  # for setup alone
    hide: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # each NAME, or NAME=value
    max_memory_mb: int = 8192
    max_processes: int = 4096
    max_output_mb: int = 1024
    checks: tuple[str, ...] = ()
    check_timeout: int = 900
    max_steps: int = 250
    max_minutes: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None
    address_variables: tuple[str, ...] = ()  # those of the environment that named a server

    @property
    def models(self) -> list[str]:
        """Those of the agents, each once."""
        return list(dict.fromkeys(self.model_of(agent).model for agent in self.agents)) or [self.model]

    def model_of(self, own: ModelChoice) -> ModelChoice:
        """An agent's or the summarizer's, with the run's filling in."""
        names = [field.name for field in fields(ModelChoice)]
        shared = ModelChoice(**{name: getattr(self, name) for name in names})
        return shared.overlaid({name: value for name in names if (value := getattr(own, name)) not in (None, "")})
