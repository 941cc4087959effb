"""A run's settings, from the preset, the user's file, the repository's file and the flags, each above the last.

The variables that `sandbox.env` passes in, and the masking of their values.
"""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from autodev.config.loading import LIMITS, Layer, load_preset, load_rules, preset_names
from autodev.config.schema import KnownNames
from autodev.config.trust import Trust
from autodev.core.errors import UsageError
from autodev.core.masking import MIN_SECRET_LENGTH, Mask, secret_values
from autodev.core.settings import DEFAULT_MAX_COST, ModelChoice, Settings
from autodev.core.text import join_limited
from autodev.models.credentials import HIDDEN, find_address, key_mask, without_credentials
from autodev.models.providers import default_model, provider_of
from autodev.runs.request import RunRequest
from autodev.sandbox.network.allowlist import Host
from autodev.sandbox.registry import KINDS, validate_kind
from autodev.store.store import Store
from autodev.tools.registry import TOOLS
from autodev.verification.checks import validate_check

Choice = TypeVar("Choice", bound=ModelChoice)
KNOWN_NAMES = KnownNames(TOOLS, preset_names(), KINDS, provider_of, find_address, validate_check, Host.parse)
RULES_FILE = "autodev.yaml"
_ADDING_UP = ("hosts", "setup_hosts", "hide", "variables")
T = TypeVar("T")
# A value may be an ordinary word, and a run could not be read back with these changed.
_STRUCTURE = (
    *("type", "settings", "origin", "run_id", "repository", "folder", "tree", "head", "source", "model", "agent"),
    *("id", "call_id", "name", "role", "status", "ending", "signature", "tools", "images", "requests"),
)


def layered_settings(
    repository: Path | None,
    options: RunRequest,
    note: Callable[[str], None],
    own_rules: Mapping[str, Any] | None = None,
) -> Settings:
    """They may still lack a model. A benchmark has `own_rules` where a repository has its file."""
    if options.settings:
        return options.settings
    settings = Settings()
    if (own := platformdirs.user_config_path("autodev") / "config.yaml").exists():
        settings = _over(settings, load_rules(own, KNOWN_NAMES).layer())
    if own_rules:
        settings = _over(settings, own_rules)
    if repository and not options.config and (path := find_rules(repository)):
        file, trust = load_rules(path, KNOWN_NAMES), Trust(Store().home, repository)
        layer = file.layer()
        if not trust.covers(file):
            trust.refuse_grants(file)
            layer = _within_limits(layer, settings, note)
        note(f"Following the rules in {file.document.name}.")
        settings = _over(settings, layer)
    return _with_options(settings, options)


def with_model(settings: Settings, note: Callable[[str], None]) -> Settings:
    if not settings.model:
        own_models = [agent.model for agent in settings.agents]
        model, variable = (own_models[0], "") if own_models and all(own_models) else default_model()
        settings = replace(settings, model=model)
        if variable:
            note(f"Using {model}, as {variable} is set. --model chooses another.")
    return _completed(settings)


def resumed_settings(stored: Settings, options: RunRequest) -> Settings:
    """No file is read again, apart from one that is passed now."""
    settings = _with_options(stored, options)
    was_default = stored.preset == provider_of(stored.model).preset and "preset" not in options.given
    if was_default and settings.preset == stored.preset != provider_of(settings.model).preset:
        settings = replace(settings, preset=None, agents=())
    return _completed(settings)


def find_rules(repository: Path) -> Path | None:
    for path in (repository / RULES_FILE, repository / "autodev.yml"):
        if os.path.lexists(path):
            if not (path.is_file() and path.resolve().is_relative_to(repository)):
                raise UsageError(f"{path} is not a file of the repository's. Remove it, or pass rules with --config.")
            return path
    return None


def storable(settings: Settings) -> Settings:
    def safe(choice: Choice) -> Choice:
        return replace(choice, base_url=choice.base_url and without_credentials(choice.base_url))

    summarizer = settings.summarizer and safe(settings.summarizer)
    return replace(safe(settings), agents=tuple(map(safe, settings.agents)), summarizer=summarizer)


def _with_options(settings: Settings, options: RunRequest) -> Settings:
    if options.config:
        settings = _over(settings, load_rules(options.config, KNOWN_NAMES).layer())
    find_address(options.given.get("base_url"))
    for check in options.given.get("checks", ()):
        validate_check(check)
    for host in (*options.given.get("hosts", ()), *options.given.get("setup_hosts", ())):
        Host.parse(host)
    validate_kind(kind := options.given.get("sandbox", "auto"))
    if "image" in options.given and kind in ("bwrap", "none"):
        raise UsageError(f"--sandbox {kind} takes no image. Drop one of the two flags.")
    if "image" in options.given and settings.sandbox == "bwrap":
        settings = replace(settings, sandbox="auto")
    return _over(settings, options.given)


def _over(settings: Settings, layer: Mapping[str, Any]) -> Settings:
    preset = load_preset(layer["preset"], KNOWN_NAMES) if "preset" in layer else {}
    declared = {"preset": None} if "agents" in layer else {}
    default_goal = {"goal": "patch"} if preset or declared else {}
    commands = {"commands": settings.commands | layer.get("commands", {})}
    # The last pattern that fits a path decides, so a repeated one moves to the end.
    lists = {name: (*getattr(settings, name), *layer.get(name, ())) for name in _ADDING_UP}
    lists = {name: tuple(dict.fromkeys(items[::-1]))[::-1] for name, items in lists.items()}
    servers = {server.name: server for server in (*settings.servers, *layer.get("servers", ()))}
    return settings.overlaid(
        {**default_goal, **preset, **layer, **declared, **commands, **lists, "servers": (*servers.values(),)}
    )


def _within_limits(layer: Layer, users: Settings, note: Callable[[str], None]) -> Layer:
    kept = dict(layer)
    for key, name in LIMITS.items():
        most = getattr(users, name) or (DEFAULT_MAX_COST if name == "max_cost" else math.inf)
        if layer.get(name, 0) > most:
            del kept[name]
            note(f"The repository's rules cannot raise limits.{key} above {most:,}. `autodev trust` would let them.")
    return kept


def _completed(settings: Settings) -> Settings:
    provider = provider_of(settings.model)
    if not settings.agents:
        settings = _over(settings, {"preset": settings.preset or provider.preset})
    choices = [settings.model_of(own) for own in (*settings.agents, settings.summarizer) if own]
    if any(HIDDEN in (choice.base_url or "") for choice in choices):
        raise UsageError(
            "The run's base URL held a password or a key, which was not stored. Pass --base-url or --config again."
        )
    variables = {provider_of(choice.model).address for choice in choices if not choice.base_url}
    still_set = {variable for variable in variables if os.environ.get(variable)}
    if lost := variables.intersection(settings.address_variables) - still_set:
        # The history would go to the provider's own server, which has not seen it.
        raise UsageError(
            f"The run used the server in {join_limited(lost)}, which is not set. Set it, or pass --base-url."
        )
    return replace(settings, address_variables=tuple(sorted(still_set)))


def passed_in(settings: Settings) -> dict[str, str]:
    given = (entry.partition("=") for entry in settings.variables)
    return {name: value if sign else os.environ[name] for name, sign, value in given if sign or name in os.environ}


def secret_mask(settings: Settings) -> Callable[[T], T]:
    keys, variables = key_mask(), Mask({v: f"[${name}]" for v, name in secret_values(settings).items()}, _STRUCTURE)
    return lambda value: variables(keys(value))


def warnings(settings: Settings) -> Iterator[str]:
    for name in (entry for entry in settings.variables if "=" not in entry):
        if name not in os.environ:
            yield f"sandbox.env names {name}, which is not set."
        elif name not in secret_values(settings).values():
            yield f"{name} is not masked, as it has under {MIN_SECRET_LENGTH} characters."
