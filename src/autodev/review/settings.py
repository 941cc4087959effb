"""The settings of a review. The branch cannot choose its own checks, and the agent is always the review preset's."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from autodev.config.loading import RulesFile, load_rules, parse_rules
from autodev.config.trust import Trust
from autodev.config.yaml_file import MAX_BYTES
from autodev.core.errors import UsageError
from autodev.core.settings import Settings
from autodev.runs.request import RunRequest
from autodev.runs.settings import KNOWN_NAMES, RULES_FILE, find_rules, layered_settings
from autodev.workspace.git.client import Git
from autodev.workspace.git.merge_base import BranchDiff

PRESET = "review"


def review_settings(branch: BranchDiff, request: RunRequest, scratch: Path, notice: Callable[[str], None]) -> Settings:
    """Return a review's settings, which may still lack a model.

    If the branch changes the rules file, the rules are those of the merge base, unless the user trusts the new ones.
    """
    if request.overrides.get("preset", PRESET) != PRESET:
        raise UsageError("A review always has the read-only agent of the review preset. Drop --preset.")
    request = replace(request, overrides={**request.overrides, "preset": PRESET})
    repository = branch.repository
    if request.config:
        return layered_settings(repository, request, notice)

    path = find_rules(repository)
    old_content = branch.read(RULES_FILE) or branch.read("autodev.yml") or b""
    # A file that git ignores is the user's own, and no part of any branch.
    if _read(path) == old_content or (path and Git.of_user(repository).optional("check-ignore", path.name)):
        return layered_settings(repository, request, notice)
    trust = Trust(request.store.home, repository)
    new_rules = _load_if_valid(path)
    if new_rules and trust.covers(new_rules):
        return layered_settings(repository, request, notice)

    advice = f" To follow the new ones, pass --config {path.name}." if path else ""
    notice(f"The branch changes {RULES_FILE}, so the rules are as they were on {branch.base}.{advice}")
    old_rules = parse_rules(f"{RULES_FILE} of {branch.base}", old_content, KNOWN_NAMES)
    if trust.covers(old_rules):
        settings = layered_settings(None, request, notice, trusted_rules=old_rules.layer())
    else:
        trust.refuse_grants(old_rules)
        folder = scratch.resolve() / "rules"
        folder.mkdir()
        (folder / RULES_FILE).write_bytes(old_rules.content)
        settings = layered_settings(folder, request, lambda _: None)
    if not new_rules:
        return settings
    # A secret that only the new file names is a secret all the same.
    hidden = [pattern for pattern in new_rules.layer().get("hide", ()) if not pattern.startswith("!")]
    return replace(settings, hide=(*settings.hide, *hidden))


def _load_if_valid(path: Path | None) -> RulesFile | None:
    try:
        return load_rules(path, KNOWN_NAMES) if path else None
    except UsageError:
        return None


def _read(path: Path | None) -> bytes:
    """Return the rules file's content with the line ends that git stores, or nothing if there is no file."""
    if not path:
        return b""
    with path.open("rb") as file:
        return file.read(MAX_BYTES + 1).replace(b"\r\n", b"\n")
