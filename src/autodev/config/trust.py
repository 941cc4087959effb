"""What a repository's own files may not set, until the user has accepted their exact content."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from autodev.config.devcontainer import DevContainer
from autodev.config.loading import RulesFile
from autodev.config.schema import AgentConfig, ModelConfig, SandboxConfig
from autodev.config.yaml_file import KeyPath
from autodev.core.errors import UsageError
from autodev.core.text import join_limited

# Any key that is not listed needs trust, and so does one that is added later.
_HARMLESS = (
    "preset",
    "goal",
    "agents",
    "scheduler",
    "checks",
    "check_budget",
    "expect_change",
    "acceptance",
    "commands",
    "limits",
    "sandbox",
)
_HARMLESS_IN_SANDBOX = ("setup",)


def grants(file: RulesFile) -> list[tuple[int, str]]:
    """Return the line and a description of each setting in the file that needs the user's trust."""
    return sorted((file.yaml.line(path), what) for path, what in _grants(file))


def _grants(file: RulesFile) -> Iterator[tuple[KeyPath, str]]:
    written = file.yaml.data
    for key, value in file.rules:
        if value is not None and key not in _HARMLESS:
            yield (key,), f"{key}: {written[key]}"
    if file.rules.sandbox:
        for key, what in _sandbox_grants(file.rules.sandbox, written["sandbox"]):
            yield ("sandbox", key), what
    for number, agent in enumerate(file.rules.agents or ()):
        for key, what in _agent_grants(agent, written["agents"][number]):
            yield ("agents", number, key), what


def _sandbox_grants(sandbox: SandboxConfig, written: Any) -> Iterator[tuple[str, str]]:
    for key, value in sandbox:
        if not value or (key == "network" and not (value.setup or value.agent)):
            continue
        if key == "kind":
            yield key, f"sandbox: {value}"
        elif key == "hide":
            if unhidden := [pattern for pattern in value if pattern.startswith("!")]:
                yield key, f"sandbox.hide with !: {join_limited(unhidden, 100)}"
        elif key not in _HARMLESS_IN_SANDBOX:
            yield key, f"sandbox.{key}: {written[key]}"


def _agent_grants(agent: AgentConfig, written: Any) -> Iterator[tuple[str, str]]:
    for key in ModelConfig.model_fields:
        if getattr(agent, key) is not None:
            yield key, f"{key} of {agent.name}: {written[key]}"
    if mcp_tools := [command for command in agent.commands if "." in command]:
        yield "commands", f"MCP tools of {agent.name}: {join_limited(mcp_tools, 100)}"
    if "push" in agent.git:
        yield "git", f"git of {agent.name}: push"


@dataclass(frozen=True)
class Trust:
    """The digests of the files that the user has accepted in one repository. They are kept in the store at `home`."""

    home: Path
    repository: Path

    def covers(self, file: RulesFile | DevContainer) -> bool:
        """Whether the user has accepted exactly this content."""
        return self._trusted_digests.is_file() and _digest(file.content) in self._trusted_digests.read_text().split()

    def grant(self, *files: RulesFile | DevContainer) -> None:
        """Accept these files, in place of any that were accepted before."""
        self._trusted_digests.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._trusted_digests.write_text("\n".join(_digest(file.content) for file in files))

    def revoke(self) -> None:
        self._trusted_digests.unlink(missing_ok=True)
        self.setup_answer_file.unlink(missing_ok=True)

    def refuse_grants(self, file: RulesFile) -> None:
        """Raise an error if an untrusted file sets anything that needs trust."""
        if found := grants(file):
            changed = " It has changed since you trusted it." if self._trusted_digests.exists() else ""
            keys = join_limited(dict.fromkeys(what.partition(":")[0] for _, what in found))
            raise UsageError(
                f"{file.yaml.name}:{found[0][0]}: a repository cannot set this for itself ({keys}).{changed} "
                f"Read the file. To accept it, run `autodev trust`, or pass it with --config {file.yaml.name}."
            )

    def refuse_image(self, file: DevContainer) -> None:
        """Raise an error unless the user has accepted this dev container."""
        if not self.covers(file):
            name = file.path.relative_to(self.repository)
            choice = "a Dockerfile to build" if file.dockerfile else f"the image {file.image}"
            raise UsageError(
                f"{name} chooses {choice}, and a repository cannot do that for itself. "
                "Read it. To accept it, run `autodev trust`. Or pass --image."
            )

    @property
    def setup_answer_file(self) -> Path:
        """The file that holds the user's answer to the setup commands that AutoDev proposed."""
        return self.home / "setup-answers" / self._trusted_digests.name

    @property
    def _trusted_digests(self) -> Path:
        return self.home / "trusted" / _digest(os.fsencode(self.repository))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
