"""The rules that a run follows: so far, a preset's."""

from importlib import resources
from string import Template
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict

from autodev.core.errors import UsageError
from autodev.core.text import listed, suggestion

_FILES = resources.files("autodev.config")


class AgentRules(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    commands: tuple[str, ...]
    protocol: Literal["native", "text"] = "native"


class Rules(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    agents: tuple[AgentRules]


def load_preset(name: str) -> Rules:
    presets = {file.name.removesuffix(".yaml"): file for file in (_FILES / "presets").iterdir()}
    if name not in presets:
        raise UsageError(f'Unknown preset "{name}".{suggestion(name, presets)} Choose from: {listed(sorted(presets))}.')
    return Rules.model_validate(yaml.safe_load(presets[name].read_bytes()))


def prompt(name: str, **values: str) -> str:
    return Template((_FILES / "prompts" / f"{name}.txt").read_text(encoding="utf-8")).substitute(values).strip()
