"""The settings of a review. The branch does not choose its own checks, and nothing chooses the agent."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from autodev.config.document import MOST_BYTES
from autodev.config.rules import RulesFile, load_rules, parse_rules
from autodev.config.trust import Trust
from autodev.core.errors import UsageError
from autodev.core.settings import Settings
from autodev.runs.layers import KNOWN, RULES_FILE, find_rules, layered_settings
from autodev.runs.options import Options
from autodev.runs.store import Store
from autodev.workspace.divergence import Divergence
from autodev.workspace.git import Git

PRESET = "review"


def review_settings(divergence: Divergence, options: Options, scratch: Path, note: Callable[[str], None]) -> Settings:
    """They may still lack a model."""
    if options.given.get("preset", PRESET) != PRESET:
        raise UsageError("A review always has the read-only agent of the review preset. Drop --preset.")
    options = replace(options, given={**options.given, "preset": PRESET})
    repository, trust = divergence.repository, Trust(Store().home, divergence.repository)
    if options.config:
        return layered_settings(repository, options, note)
    path, old = find_rules(repository), divergence.read(RULES_FILE) or divergence.read("autodev.yml")
    if _content(path) == (old or b"") or (path and _is_ignored(repository, path)):
        return layered_settings(repository, options, note)
    new: RulesFile | None = None
    with suppress(UsageError):
        new = load_rules(path, KNOWN) if path else None
    if new and trust.covers(new):
        return layered_settings(repository, options, note)

    note(
        f"The branch changes {RULES_FILE}, so the rules are as they were on {divergence.base}."
        + (f" To follow the new ones, pass --config {path.name}." if path else "")
    )
    file = parse_rules(f"{RULES_FILE} of {divergence.base}", old or b"", KNOWN)
    if trust.covers(file):
        settings = layered_settings(None, options, note, file.layer())
    else:
        trust.refuse_grants(file)
        (folder := scratch.resolve() / "rules").mkdir()
        (folder / RULES_FILE).write_bytes(file.content)
        settings = layered_settings(folder, options, lambda _: None)
    # A secret that only the new file names is a secret all the same.
    hidden = [pattern for pattern in (new.layer().get("hide", ()) if new else ()) if not pattern.startswith("!")]
    return replace(settings, hide=(*settings.hide, *hidden))


def _content(path: Path | None) -> bytes:
    if not path:
        return b""
    with path.open("rb") as file:
        return file.read(MOST_BYTES + 1).replace(b"\r\n", b"\n")


def _is_ignored(repository: Path, path: Path) -> bool:
    """Then it is the user's own, and no part of any branch."""
    return bool(Git.of_user(repository).optional("check-ignore", path.name))
