"""A run's settings, from the preset, the user's file, the repository's file and the flags, each above the last."""

import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from autodev.config.rules import LIMITS, Layer, load_preset, load_rules, preset_names
from autodev.config.schema import Vocabulary
from autodev.config.trust import Trust
from autodev.core.errors import UsageError
from autodev.core.settings import DEFAULT_MAX_COST, ModelChoice, Settings
from autodev.core.text import listed
from autodev.models.keys import HIDDEN, find_address, without_credentials
from autodev.models.providers import default_model, provider_of
from autodev.runs.options import Options
from autodev.runs.store import Store
from autodev.sandbox.backends import KINDS, validate_kind
from autodev.sandbox.network.allowlist import Host
from autodev.tools.library import TOOLS
from autodev.verify.checks import validate_check

Choice = TypeVar("Choice", bound=ModelChoice)
KNOWN = Vocabulary(TOOLS, preset_names(), KINDS, provider_of, find_address, validate_check, Host.parse)
RULES_FILE = "autodev.yaml"
_ADDING_UP = ("hosts", "setup_hosts", "hide", "variables")


def layered_settings(
    repository: Path | None, options: Options, note: Callable[[str], None], own_rules: Mapping[str, Any] | None = None
) -> Settings:
    """They may still lack a model. A benchmark has `own_rules` where a repository has its file."""
    if options.settings:
        return options.settings
    settings = Settings()
    if (own := platformdirs.user_config_path("autodev") / "config.yaml").exists():
        settings = _over(settings, load_rules(own, KNOWN).layer())
    if own_rules:
        settings = _over(settings, own_rules)
    if repository and not options.config and (path := find_rules(repository)):
        file, trust = load_rules(path, KNOWN), Trust(Store().home, repository)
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


def resumed_settings(stored: Settings, options: Options) -> Settings:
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


def _with_options(settings: Settings, options: Options) -> Settings:
    if options.config:
        settings = _over(settings, load_rules(options.config, KNOWN).layer())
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
    preset = load_preset(layer["preset"], KNOWN) if "preset" in layer else {}
    declared = {"preset": None} if "agents" in layer else {}
    commands = {"commands": settings.commands | layer.get("commands", {})}
    # The last pattern that fits a path decides, so a repeated one moves to the end.
    lists = {name: (*getattr(settings, name), *layer.get(name, ())) for name in _ADDING_UP}
    lists = {name: tuple(dict.fromkeys(items[::-1]))[::-1] for name, items in lists.items()}
    servers = {server.name: server for server in (*settings.servers, *layer.get("servers", ()))}
    return settings.overlaid({**preset, **layer, **declared, **commands, **lists, "servers": (*servers.values(),)})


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
        raise UsageError(f"The run used the server in {listed(lost)}, which is not set. Set it, or pass --base-url.")
    return replace(settings, address_variables=tuple(sorted(still_set)))
