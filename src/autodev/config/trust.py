"""What a repository's own files may not set, until the user has accepted their exact content."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autodev.config.devcontainer import DevContainer
from autodev.config.loading import RulesFile
from autodev.config.schema import ModelConfig
from autodev.config.yaml_file import KeyPath
from autodev.core.errors import UsageError
from autodev.core.text import join_limited

# Any key that is not listed needs trust, and so does one that is added later.
_HARMLESS = ("preset", "goal", "agents", "scheduler", "checks", "commands", "limits", "sandbox")
_HARMLESS_IN_SANDBOX = ("setup", "hide")


def grants(file: RulesFile) -> list[tuple[int, str]]:
    """Each with its line."""
    return sorted((file.document.line(place), what) for place, what in _grants(file))


def _grants(file: RulesFile) -> Iterator[tuple[KeyPath, str]]:
    rules, written = file.rules, file.document.data
    for key, value in rules:
        if value is not None and key not in _HARMLESS:
            yield (key,), f"{key}: {written[key]}"
    for key, value in rules.sandbox or ():
        if key == "kind" and value:
            yield ("sandbox", key), f"sandbox: {value}"
        elif key == "hide" and (shown := [pattern for pattern in value or () if pattern.startswith("!")]):
            yield ("sandbox", key), f"sandbox.hide with !: {join_limited(shown, 100)}"
        elif key not in _HARMLESS_IN_SANDBOX and value and (key != "network" or value.setup or value.agent):
            yield ("sandbox", key), f"sandbox.{key}: {written['sandbox'][key]}"
    for number, agent in enumerate(rules.agents or ()):
        for key in ModelConfig.model_fields:
            if getattr(agent, key) is not None:
                yield ("agents", number, key), f"{key} of {agent.name}: {written['agents'][number][key]}"
        if served := [command for command in agent.commands if "." in command]:
            yield ("agents", number, "commands"), f"MCP tools of {agent.name}: {join_limited(served, 100)}"
        if "push" in agent.git:
            yield ("agents", number, "git"), f"git of {agent.name}: push"


@dataclass(frozen=True)
class Trust:
    home: Path
    repository: Path

    def covers(self, file: RulesFile | DevContainer) -> bool:
        return self._record.is_file() and _digest(file.content) in self._record.read_text().split()

    def grant(self, *files: RulesFile | DevContainer) -> None:
        self._record.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._record.write_text("\n".join(_digest(file.content) for file in files))

    def revoke(self) -> None:
        self._record.unlink(missing_ok=True)

    def refuse_grants(self, file: RulesFile) -> None:
        if found := grants(file):
            changed = " It has changed since you trusted it." if self._record.exists() else ""
            keys = join_limited(dict.fromkeys(what.partition(":")[0] for _, what in found))
            raise UsageError(
                f"{file.document.name}:{found[0][0]}: a repository cannot set this for itself ({keys}).{changed} "
                f"Read the file. To accept it, run `autodev trust`, or pass it with --config {file.document.name}."
            )

    def refuse_image(self, file: DevContainer) -> None:
        if not self.covers(file):
            name = file.path.relative_to(self.repository)
            raise UsageError(
                f"{name} chooses {'a Dockerfile to build' if file.dockerfile else f'the image {file.image}'}, and a "
                "repository cannot do that for itself. Read it. To accept it, run `autodev trust`. Or pass --image."
            )

    @property
    def _record(self) -> Path:
        return self.home / "trusted" / _digest(os.fsencode(self.repository))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
