"""Loading rules files, presets and prompts. An error in rules names the file, the line and the fix."""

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
from autodev.core.settings import LIMITS, READING_GIT, AgentSettings, ModelChoice, Schedule, Server, TokenPrices
from autodev.core.text import join_limited, suggestion, truncate_middle

Layer = dict[str, Any]  # the fields of `Settings` that one rules file or preset sets
_PRESETS = resources.files("autodev.config") / "presets"
_MAX_ERRORS_SHOWN = 5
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
    """A valid rules file: its bytes, its YAML with line numbers, and its rules."""

    content: bytes
    yaml: YamlFile
    rules: Rules

    def layer(self) -> Layer:
        """Return the fields of `Settings` that the file sets."""
        rules = self.rules
        # A key whose value is a plain word or number sets the field of the same name.
        layer: Layer = {key: value for key, value in rules if isinstance(value, str | int | float)}
        layer |= _model_choice(rules)
        if rules.agents:
            layer["agents"] = tuple(map(_agent, rules.agents))
        if rules.scheduler:
            layer["scheduler"] = Schedule(**dict(rules.scheduler))
        if rules.checks is not None:
            layer["checks"] = tuple(rules.checks)
        if rules.expect_change:
            layer["expect_change"] = tuple(rules.expect_change)
        if rules.commands:
            layer["commands"] = rules.commands.model_dump(exclude_none=True)
        if rules.limits:
            layer |= {LIMITS[key].field: value for key, value in rules.limits}
        if rules.sandbox:
            layer |= _sandbox(rules.sandbox)
        if rules.summarizer:
            layer["summarizer"] = ModelChoice(**_model_choice(rules.summarizer))
        if rules.mcp:
            layer["servers"] = tuple(map(_server, rules.mcp))
        return {name: value for name, value in layer.items() if value is not None}


def preset_names() -> list[str]:
    return sorted(file.name.removesuffix(".yaml") for file in _PRESETS.iterdir())


def load_preset(name: str, known: KnownNames) -> Layer:
    """Return the settings of a built-in preset."""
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
    """Parse and validate rules. An error names `name` and the line of each of the first few problems."""
    yaml = YamlFile.parse(name, content)
    try:
        rules = Rules.model_validate({} if yaml.data is None else yaml.data, context=known)
    except ValidationError as error:
        problems = sorted(_problems_by_line(yaml, error.errors()))[:_MAX_ERRORS_SHOWN]
        messages = [str(yaml.error(line, truncate_middle(problem, 600))) for line, problem in problems]
        raise UsageError("\n".join(messages)) from None
    return RulesFile(content, yaml, rules)


def _problems_by_line(yaml: YamlFile, errors: list[ErrorDetails]) -> Iterator[tuple[int, str]]:
    """Yield the line and a sentence for each of pydantic's errors."""
    sections_with_unknown_keys = {error["loc"][:-1] for error in errors if error["type"] == "extra_forbidden"}
    for error in errors:
        if error["type"] == "missing" and error["loc"][:-1] in sections_with_unknown_keys:
            continue  # the missing key is probably the misspelt one, which has its own error
        path = (*error["loc"], *error.get("ctx", {}).get("within", ()))
        if path[:3] == ("sandbox", "network", "agent") and isinstance(yaml.data["sandbox"]["network"], list):
            path = (*path[:2], *path[3:])  # the user wrote a plain list, with no key "agent"
        yield yaml.line(path), _describe_problem(error, path)


def _describe_problem(error: ErrorDetails, path: KeyPath) -> str:
    keys = [part for part in path if isinstance(part, str)]
    if not keys:
        subject = "the file"
    elif isinstance(path[-1], int):
        subject = f'each item of "{keys[-1]}"'
    else:
        subject = f'"{keys[-1]}"'
    match error["type"].split("_"):
        case ["rules"]:
            return error["msg"]
        case ["extra", "forbidden"]:
            known = _keys_under(keys[:-1])
            advice = suggestion(keys[-1], known) or f" Use: {join_limited(known, 30)}."
            return f"unknown key {subject}.{advice}"
        case ["missing"]:
            return f"{subject} is missing here. Add it."
        case ["string", "pattern", *_] | ["string", "too", "short"]:
            return f"{subject} is empty, or holds a character that it cannot. Correct it, or remove it."
        case [kind, "type" | "parsing" | "from", *_] if kind in _EXPECTED:
            return f"{subject} must be {_EXPECTED[kind]}."
    # pydantic's message reads like "Input should be greater than 0". The subject replaces its first word.
    requirement = error["msg"].partition(" ")[2].partition(" after validation")[0]
    return f"{subject} {requirement}. Correct it."


def _keys_under(path: list[str]) -> list[str]:
    """Return the keys that are allowed in the section at `path`."""

    def section_in(annotation: Any) -> Any:
        if isinstance(annotation, type) and issubclass(annotation, BaseModel):
            return annotation
        for argument in get_args(annotation):
            if found := section_in(argument):
                return found
        return None

    section: type[BaseModel] = Rules
    for key in path:
        section = section_in(section.model_fields[key].annotation)
    return list(section.model_fields)


def _model_choice(rules: ModelConfig) -> Layer:
    choice = {name: getattr(rules, name) for name in ModelConfig.model_fields}
    if price := rules.price:
        choice["price"] = TokenPrices(
            input=price.input,
            output=price.output,
            cache_read=price.input if price.cache_read is None else price.cache_read,
            cache_write=price.input if price.cache_write is None else price.cache_write,
        )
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
    git = tuple(dict.fromkeys(agent.git))
    if not agent.write and "git" not in agent.model_fields_set:
        git = READING_GIT
    return AgentSettings(
        **_model_choice(agent),
        name=agent.name,
        persona=(agent.persona or "").strip(),
        commands=tuple(dict.fromkeys(agent.commands)),
        protocol=agent.protocol,
        git=git,
        write=None if agent.write == ["**"] else tuple(agent.write),
        priority=agent.priority,
    )


def load_prompt(name: str, /, **values: str) -> str:
    """Return the text of prompts/NAME.txt, with each $placeholder filled in from `values`."""
    text = (resources.files("autodev.config") / "prompts" / f"{name}.txt").read_text(encoding="utf-8")
    return Template(text).substitute(values).strip()
