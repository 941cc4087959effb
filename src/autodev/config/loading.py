"""Loading a rules file or a preset, with errors that name the file, the line and the fix.

The prompts, which are text files.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from string import Template
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from autodev.config.schema import AgentConfig, KnownNames, McpServerConfig, ModelConfig, Rules, SandboxConfig
from autodev.config.yaml_file import MAX_BYTES, KeyPath, YamlFile
from autodev.core.errors import UsageError
from autodev.core.settings import READING_GIT, AgentSettings, ModelChoice, Schedule, Server, TokenPrices
from autodev.core.text import join_limited, suggestion, truncate_middle

Layer = dict[str, Any]  # some of the fields of `Settings`
LIMITS = {
    "steps": "max_steps",
    "tokens": "max_tokens",
    "cost_usd": "max_cost",
    "minutes": "max_minutes",
    "check_seconds": "check_timeout",
    "memory_mb": "max_memory_mb",
    "processes": "max_processes",
    "output_mb": "max_output_mb",
}
_PRESETS = resources.files("autodev.config") / "presets"
_FAULTS_SHOWN = 5
_EXPECTED = {
    "list": "a list, as in [one, two], or [] for none",
    "dict": "a set of keys, each written as `key: value`",
    "model": "a set of keys, each written as `key: value`",
    "string": 'text. Put it in quotes if it holds ": " or starts with [ or {',
    "int": "a whole number, in plain digits",
    "float": "a number, in plain digits with a decimal point",
    "bool": "true or false",
}


@dataclass(frozen=True)
class RulesFile:
    content: bytes
    document: YamlFile
    rules: Rules

    def layer(self) -> Layer:
        rules = self.rules
        limits = dict(rules.limits or ())
        layer = _model_choice(rules) | {
            "preset": rules.preset,
            "goal": rules.goal,
            "agents": rules.agents and tuple(map(_agent, rules.agents)),
            "scheduler": rules.scheduler and Schedule(**dict(rules.scheduler)),
            "checks": None if rules.checks is None else tuple(rules.checks),
            "commands": rules.commands and rules.commands.model_dump(exclude_none=True),
            **(_sandbox(rules.sandbox) if rules.sandbox else {}),
            "summarizer": rules.summarizer and ModelChoice(**_model_choice(rules.summarizer)),
            "servers": rules.mcp and tuple(_server(server) for server in rules.mcp),
            "remote": rules.remote,
            **{setting: limits.get(key) for key, setting in LIMITS.items()},
        }
        return {name: value for name, value in layer.items() if value is not None}


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _PRESETS.iterdir())


def load_preset(name: str, known: KnownNames) -> Layer:
    if name not in known.presets:
        raise UsageError(
            f'Unknown preset "{name}".{suggestion(name, known.presets)} Choose from: {join_limited(known.presets)}.'
        )
    return parse_rules(name, (_PRESETS / f"{name}.yaml").read_bytes(), known).layer() | {"preset": name}


def load_rules(path: Path, known: KnownNames) -> RulesFile:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read the rules in {path}: {error.strerror}. Check the path.") from None
    here = Path.cwd()
    return parse_rules(str(path.relative_to(here) if path.is_relative_to(here) else path), content, known)


def parse_rules(name: str, content: bytes, known: KnownNames) -> RulesFile:
    document = YamlFile.parse(name, content)
    try:
        rules = Rules.model_validate({} if document.data is None else document.data, context=known)
    except ValidationError as error:
        faults = sorted(_faults(document, error.errors()))
        lines = [str(document.error(line, truncate_middle(problem, 600))) for line, problem in faults[:_FAULTS_SHOWN]]
        raise UsageError("\n".join(lines)) from None
    return RulesFile(content, document, rules)


def _faults(document: YamlFile, errors: list[ErrorDetails]) -> Iterator[tuple[int, str]]:
    misspelt = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    for error in errors:
        if error["type"] != "missing" or error["loc"][:-1] not in misspelt:
            place = (*error["loc"], *error.get("ctx", {}).get("within", ()))
            if place[:3] == ("sandbox", "network", "agent") and isinstance(document.data["sandbox"]["network"], list):
                place = (*place[:2], *place[3:])  # as it was written
            yield document.line(place), _problem(error, place)


def _problem(error: ErrorDetails, place: KeyPath) -> str:
    keys = [part for part in place if isinstance(part, str)]
    subject = ("each item of " * isinstance(place[-1], int) + f'"{keys[-1]}"') if keys else "the file"
    match error["type"].split("_"):
        case ["rules"]:
            return error["msg"]
        case ["extra", "forbidden"]:
            known = _keys_under(keys[:-1])
            return f"unknown key {subject}.{suggestion(keys[-1], known) or f' Use: {join_limited(known, 30)}.'}"
        case ["missing"]:
            return f"{subject} is missing here. Add it."
        case ["string", "pattern", *_] | ["string", "too", "short"]:
            return f"{subject} is empty, or holds a character that it cannot. Correct it, or remove it."
        case [kind, "type" | "parsing" | "from", *_] if kind in _EXPECTED:
            return f"{subject} must be {_EXPECTED[kind]}."
    return f"{subject} {error['msg'].partition(' ')[2].partition(' after validation')[0]}. Correct it."


def _keys_under(path: list[str]) -> list[str]:
    def section_in(annotation: Any) -> Any:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return annotation
        return next(filter(None, map(section_in, get_args(annotation))), None)

    section: type[BaseModel] = Rules
    for key in path:
        section = section_in(section.model_fields[key].annotation)
    return list(section.model_fields)


def _model_choice(rules: ModelConfig) -> Layer:
    choice = {name: getattr(rules, name) for name in ModelConfig.model_fields}
    if price := rules.price:
        cached = (price.input if rate is None else rate for rate in (price.cache_read, price.cache_write))
        choice["price"] = TokenPrices(price.input, price.output, *cached)
    return {name: value for name, value in choice.items() if value is not None}


def _sandbox(rules: SandboxConfig) -> Layer:
    lists = {"setup": rules.setup, "hide": rules.hide, "variables": rules.env}
    if rules.network:
        lists |= {"hosts": rules.network.agent, "setup_hosts": rules.network.setup}
    given = {name: tuple(items) for name, items in lists.items() if items is not None}
    return {"sandbox": rules.kind, "image": rules.image, "workdir": rules.workdir, **given}


def _server(server: McpServerConfig) -> Server:
    return Server(**{**server.model_dump(), "command": tuple(server.command or ()), "url": server.url or ""})


def _agent(agent: AgentConfig) -> AgentSettings:
    return AgentSettings(
        **_model_choice(agent),
        name=agent.name,
        persona=(agent.persona or "").strip(),
        commands=tuple(dict.fromkeys(agent.commands)),
        protocol=agent.protocol,
        git=tuple(dict.fromkeys(agent.git)) if agent.write or "git" in agent.model_fields_set else READING_GIT,
        write=None if agent.write == ["**"] else tuple(agent.write),
        priority=agent.priority,
    )


def load_prompt(name: str, /, **values: str) -> str:
    text = (resources.files("autodev.config") / "prompts" / f"{name}.txt").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()
