"""The settings that judge a change which is already in the working tree. The change cannot choose its own checks."""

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


def settings_from_base(
    repository: Path,
    old_content: bytes,
    base: str,
    request: RunRequest,
    scratch: Path,
    notice: Callable[[str], None],
    *,
    is_users_file: Callable[[str], bool] | None = None,
) -> Settings:
    """Return the settings for checking a change, which may still lack a model.

    If the rules file differs from `old_content`, the old rules hold, unless the user trusts the new ones. `base` names
    the version that the old ones are from, such as a branch. `is_users_file` tells by its name whether a rules file is
    the user's and no part of the change. Without it, none is, and no flag is advised.
    """
    if request.config:
        return layered_settings(repository, request, notice)

    path = find_rules(repository)
    is_unchanged = _read(path) == old_content.replace(b"\r\n", b"\n")
    if is_unchanged or (path and is_users_file and is_users_file(path.name)):
        return layered_settings(repository, request, notice)
    trust = Trust(request.store.home, repository)
    new_rules = _load_if_valid(path)
    if new_rules and trust.covers(new_rules):
        return layered_settings(repository, request, notice)

    advice = f" To follow the new ones, pass --config {path.name}." if path and is_users_file else ""
    notice(f"{RULES_FILE} has changed, so the rules are those of {base}.{advice}")
    old_rules = parse_rules(f"{RULES_FILE} of {base}", old_content, KNOWN_NAMES)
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
