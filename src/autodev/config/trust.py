"""What a repository's own rules file may not set, until the user has accepted its exact content."""

import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from autodev.config.document import Place
from autodev.config.rules import RulesFile
from autodev.config.schema import ModelRules
from autodev.core.errors import UsageError
from autodev.core.text import listed

# Any key that is not listed needs trust, and so does one that is added later.
_HARMLESS = ("preset", "agents", "scheduler", "checks", "commands", "limits", "sandbox")


def grants(file: RulesFile) -> list[tuple[int, str]]:
    """Each with its line."""
    return sorted((file.document.line(place), what) for place, what in _grants(file))


def _grants(file: RulesFile) -> Iterator[tuple[Place, str]]:
    rules, written = file.rules, file.document.data
    for key, value in rules:
        if value is not None and key not in _HARMLESS:
            yield (key,), f"{key}: {written[key]}"
    if rules.sandbox and rules.sandbox.kind:
        yield ("sandbox", "kind"), f"sandbox: {rules.sandbox.kind}"
    for number, agent in enumerate(rules.agents or ()):
        for key in ModelRules.model_fields:
            if getattr(agent, key) is not None:
                yield ("agents", number, key), f"{key} of {agent.name}: {written['agents'][number][key]}"
        if "push" in agent.git:
            yield ("agents", number, "git"), f"git of {agent.name}: push"


@dataclass(frozen=True)
class Trust:
    home: Path
    repository: Path

    def covers(self, file: RulesFile) -> bool:
        return self._record.is_file() and self._record.read_text() == _digest(file.content)

    def grant(self, file: RulesFile) -> None:
        self._record.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._record.write_text(_digest(file.content))

    def revoke(self) -> None:
        self._record.unlink(missing_ok=True)

    def refuse_grants(self, file: RulesFile) -> None:
        if found := grants(file):
            changed = " It has changed since you trusted it." if self._record.exists() else ""
            keys = listed(dict.fromkeys(what.partition(":")[0] for _, what in found))
            raise UsageError(
                f"{file.document.name}:{found[0][0]}: a repository cannot set this for itself ({keys}).{changed} "
                f"Read the file. To accept it, run `autodev trust`, or pass it with --config {file.document.name}."
            )

    @property
    def _record(self) -> Path:
        return self.home / "trusted" / _digest(os.fsencode(self.repository))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
