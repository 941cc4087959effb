"""Working out a run's settings: the preset, then the user's file, then the repository's file, then the flags."""

import math
import os
from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from autodev.config.loading import Layer, load_preset, load_rules, preset_names
from autodev.config.schema import KnownNames
from autodev.config.trust import Trust
from autodev.core.errors import UsageError
from autodev.core.masking import Mask, secret_values
from autodev.core.settings import DEFAULT_MAX_COST, LIMITS, ModelChoice, Settings, SettingsOverrides
from autodev.core.text import join_limited
from autodev.models.credentials import KEY_PLACEHOLDER, find_address, key_mask, without_credentials
from autodev.models.providers import default_model, provider_of
from autodev.runs.request import RunRequest
from autodev.sandbox.network.allowlist import Host
from autodev.sandbox.registry import KINDS, validate_kind
from autodev.tools.registry import TOOLS
from autodev.verification.checks import validate_check

T = TypeVar("T")
ChoiceT = TypeVar("ChoiceT", bound=ModelChoice)
KNOWN_NAMES = KnownNames(TOOLS, preset_names(), KINDS, provider_of, find_address, validate_check, Host.parse)
RULES_FILE = "autodev.yaml"
RULES_FILES = (RULES_FILE, "autodev.yml")
MAX_EXAMINER_STEPS = 60
# A later layer adds to these lists. It replaces any other setting.
_ADDITIVE_LISTS = ("hosts", "setup_hosts", "hide", "variables", "expect_change")
# A secret may be an ordinary word, and a log could not be read back with that word masked in these fields.
_STRUCTURAL_FIELDS = (
    *("type", "settings", "origin", "run_id", "repository", "folder", "tree", "head", "source", "model", "agent"),
    *("id", "call_id", "name", "role", "status", "ending", "signature", "tools", "images", "requests", "kind"),
    *("earlier_tree", "conflicts"),
)


def layered_settings(
    repository: Path | None,
    request: RunRequest,
    notice: Callable[[str], None],
    trusted_rules: SettingsOverrides | None = None,
) -> Settings:
    """Return a new run's settings, which may still lack a model.

    `trusted_rules` take the place of a repository's file, for a benchmark or a review.
    """
    if request.settings:
        return request.settings
    settings = Settings()
    users_file = platformdirs.user_config_path("autodev") / "config.yaml"
    if users_file.exists():
        settings = _add_layer(settings, load_rules(users_file, KNOWN_NAMES).layer())
    if trusted_rules:
        settings = _add_layer(settings, trusted_rules)
    if repository and not request.config and (path := find_rules(repository)):
        file = load_rules(path, KNOWN_NAMES)
        layer = file.layer()
        trust = Trust(request.store.home, repository)
        if not trust.covers(file):
            trust.refuse_grants(file)
            layer = _without_raised_limits(layer, settings, notice)
        notice(f"Following the rules in {file.yaml.name}.")
        settings = _add_layer(settings, layer)
    return _add_request(settings, request)


def with_model(settings: Settings, notice: Callable[[str], None]) -> Settings:
    """Complete the settings with a default model, if they have none, and with its provider's default agents."""
    if not settings.model:
        if settings.agents and all(agent.model for agent in settings.agents):
            model = settings.agents[0].model
        else:
            model, variable = default_model()
            notice(f"Using {model}, as {variable} is set. --model chooses another.")
        settings = replace(settings, model=model)
    return _with_server_variables(_with_default_agents(settings))


def rejudged_settings(stored: Settings, request: RunRequest) -> Settings:
    """Return the settings for judging a stored patch again. The models and the agents stay, as no agent works."""
    names = [*(field.name for field in fields(ModelChoice)), "preset", "goal", "agents", "summarizer"]
    if "model" not in request.overrides and request.overrides.get("base_url"):
        names.remove("base_url")  # an examiner may need the server at its new address
    return replace(_add_request(stored, request), **{name: getattr(stored, name) for name in names})


def without_models(settings: Settings) -> Settings:
    """Return only the settings that a verification uses. It has no model, no agent and no MCP server."""
    no_model = {field.name: field.default for field in fields(ModelChoice)}
    goal = "patch" if settings.goal == "review" else settings.goal
    return replace(settings.with_overrides(no_model), goal=goal, preset=None, agents=(), summarizer=None, servers=())


def for_verification(settings: Settings, *, has_objective: bool, notice: Callable[[str], None]) -> Settings:
    """Return the settings of a verification. It has a model only if an examiner is to test its objective."""
    plain = without_models(settings)
    if not (settings.acceptance and has_objective and plain.goal == "patch"):
        return replace(plain, acceptance=False)
    choice = settings.examiner_model
    of_examiner = _model_fields(choice)
    if not choice.model:
        of_examiner["model"], variable = default_model()
        notice(f"The examiner is {of_examiner['model']}, as {variable} is set. --acceptance-model chooses another.")
    return replace(plain, **of_examiner)


def examiner_settings(settings: Settings, persona: str, max_minutes: float) -> Settings:
    """Return the settings of the examiner's run: the same sandbox and checks, with one agent of the `swe` preset."""
    choice = settings.examiner_model
    of_examiner = _model_fields(choice)
    (developer,) = load_preset("swe", KNOWN_NAMES)["agents"]
    agent = replace(developer, name="examiner", persona=persona, protocol=None)
    if provider_of(choice.model).protocol == "text":
        agent = replace(agent, commands=(*agent.commands, "stop"))
    return _with_server_variables(
        replace(
            without_models(settings),
            **of_examiner,
            preset="swe",
            agents=(agent,),
            scheduler=Settings.scheduler,
            acceptance=False,
            max_steps=min(settings.max_steps, MAX_EXAMINER_STEPS),
            max_minutes=min(settings.max_minutes or max_minutes, max_minutes),
        )
    )


def resumed_settings(stored: Settings, request: RunRequest) -> Settings:
    """Return a resumed run's settings. No rules file is read again, apart from one that is passed now."""
    settings = _add_request(stored, request)
    had_default_preset = stored.preset == provider_of(stored.model).preset and "preset" not in request.overrides
    if had_default_preset and settings.preset == stored.preset != provider_of(settings.model).preset:
        # The new model's provider has another default.
        settings = replace(settings, preset=None, agents=())
    return _with_server_variables(_with_default_agents(settings))


def find_rules(repository: Path) -> Path | None:
    """Return the repository's rules file, if it has one."""
    for path in (repository / name for name in RULES_FILES):
        if os.path.lexists(path):
            if not (path.is_file() and path.resolve().is_relative_to(repository)):
                raise UsageError(f"{path} is not a file of the repository's. Remove it, or pass rules with --config.")
            return path
    return None


def storable(settings: Settings) -> Settings:
    """Return the settings without any password or key in a base URL, for the log."""

    def strip(choice: ChoiceT) -> ChoiceT:
        return replace(choice, base_url=without_credentials(choice.base_url)) if choice.base_url else choice

    summarizer = strip(settings.summarizer) if settings.summarizer else None
    return replace(strip(settings), agents=tuple(map(strip, settings.agents)), summarizer=summarizer)


def secret_mask(settings: Settings) -> Callable[[T], T]:
    """Return a function that masks the providers' keys and the values of the variables that the run passes on."""
    mask_keys = key_mask()
    labels = {value: f"[${name}]" for value, name in secret_values(settings).items()}
    mask_variables = Mask(labels, _STRUCTURAL_FIELDS)
    return lambda value: mask_variables(mask_keys(value))


def _model_fields(choice: ModelChoice) -> dict[str, Any]:
    """Return the fields that choose a model, by their names."""
    return {field.name: getattr(choice, field.name) for field in fields(ModelChoice)}


def _add_request(settings: Settings, request: RunRequest) -> Settings:
    """Add the file that --config names, and then the flags."""
    if request.config:
        settings = _add_layer(settings, load_rules(request.config, KNOWN_NAMES).layer())
    _validate_overrides(request.overrides)
    if "acceptance_model" in request.overrides:
        settings = replace(settings, acceptance=True)
    if "image" in request.overrides and settings.sandbox == "bwrap":
        settings = replace(settings, sandbox="auto")  # --image outranks the rules' choice of a sandbox without images
    return _add_layer(settings, request.overrides)


def _validate_overrides(overrides: SettingsOverrides) -> None:
    find_address(overrides.get("base_url"))
    if "acceptance_model" in overrides:
        provider_of(overrides["acceptance_model"])
    for check in overrides.get("checks", ()):
        validate_check(check)
    if not all(pattern.strip() for pattern in overrides.get("expect_change", ())):
        raise UsageError("--expect-change is empty. Give a test's name, its file, or a glob for either.")
    for host in (*overrides.get("hosts", ()), *overrides.get("setup_hosts", ())):
        Host.parse(host)
    kind = overrides.get("sandbox", "auto")
    validate_kind(kind)
    if "image" in overrides and kind in ("bwrap", "none"):
        raise UsageError(f"--sandbox {kind} takes no image. Drop one of the two flags.")


def _add_layer(settings: Settings, layer: SettingsOverrides) -> Settings:
    """Return the settings with a layer on top. A layer that chooses the agents also resets their goal."""
    changes: Layer = {}
    if "preset" in layer:
        changes = {"goal": Settings.goal} | load_preset(layer["preset"], KNOWN_NAMES)
    if "agents" in layer:
        changes["goal"] = Settings.goal
    changes |= layer
    if "agents" in layer:
        changes["preset"] = None

    changes["commands"] = settings.commands | layer.get("commands", {})
    for name in _ADDITIVE_LISTS:
        changes[name] = _keep_last_of_each([*getattr(settings, name), *layer.get(name, ())])
    servers = {server.name: server for server in (*settings.servers, *layer.get("servers", ()))}
    changes["servers"] = tuple(servers.values())
    return settings.with_overrides(changes)


def _keep_last_of_each(items: Iterable[str]) -> tuple[str, ...]:
    """Drop repeats. The last one stays, because the last pattern that fits a path decides."""
    last_first = dict.fromkeys(reversed(list(items)))
    return tuple(reversed(last_first))


def _without_raised_limits(layer: Layer, users: Settings, notice: Callable[[str], None]) -> Layer:
    """Drop each limit of an untrusted repository's that is higher than the user's own."""
    kept = dict(layer)
    for key, option in LIMITS.items():
        default = DEFAULT_MAX_COST if option.field == "max_cost" else math.inf
        limit = getattr(users, option.field) or default
        if layer.get(option.field, 0) > limit:
            del kept[option.field]
            notice(f"The repository's rules cannot raise limits.{key} above {limit:,}. `autodev trust` would let them.")
    return kept


def _with_default_agents(settings: Settings) -> Settings:
    default_preset = provider_of(settings.model).preset  # this also refuses an unknown provider
    if settings.agents:
        return settings
    return _add_layer(settings, {"preset": settings.preset or default_preset, "goal": settings.goal})


def _with_server_variables(settings: Settings) -> Settings:
    """Record which variables name the models' servers. On a resume, refuse if a server's address has been lost."""
    choices = [settings.model_of(caller) for caller in (*settings.agents, settings.summarizer) if caller]
    if any(KEY_PLACEHOLDER in (choice.base_url or "") for choice in choices):
        raise UsageError(
            "The run's base URL held a password or a key, which was not stored. Pass --base-url or --config again."
        )
    variables = {provider_of(choice.model).address_variable for choice in choices if not choice.base_url}
    still_set = {variable for variable in variables if os.environ.get(variable)}
    if lost := variables.intersection(settings.address_variables) - still_set:
        # The history would go to the provider's own server, which has not seen it.
        raise UsageError(
            f"The run used the server in {join_limited(lost)}, which is not set. Set it, or pass --base-url."
        )
    return replace(settings, address_variables=tuple(sorted(still_set)))
