"""The providers by name. An SDK is imported only when its provider is chosen."""

import os
import pkgutil
import threading
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from autodev.core.errors import UsageError
from autodev.core.text import join_limited, suggestion
from autodev.models.deferral import stop_deferring
from autodev.models.protocol import Model, ModelSettings

Opener = Callable[[ModelSettings], AbstractAsyncContextManager[Model]]
_importing = threading.Lock()


class Provider(NamedTuple):
    opener: str  # within this package
    keys: tuple[str, ...]  # the variables that it signs in with, whose values are masked
    seller: str | None = None  # its name in genai-prices
    address: str = ""  # the variable that names its server
    preset: str = "swe"
    protocol: str = "native"  # for an agent whose rules name none
    context_tokens: int | None = None


_ANTHROPIC_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_AWS_KEYS = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
_AZURE_KEYS = ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN")
PROVIDERS = {
    "anthropic": Provider("anthropic:open_anthropic", _ANTHROPIC_KEYS, "anthropic", "ANTHROPIC_BASE_URL"),
    "bedrock": Provider("anthropic:open_bedrock", _AWS_KEYS, "aws"),
    "vertex": Provider("anthropic:open_vertex", (), "google"),
    "foundry": Provider("anthropic:open_foundry", ("ANTHROPIC_FOUNDRY_API_KEY",), "anthropic"),
    "openai": Provider("openai:open_openai", ("OPENAI_API_KEY",), "openai", "OPENAI_BASE_URL"),
    "azure": Provider("openai:open_azure", _AZURE_KEYS, "azure", "AZURE_OPENAI_ENDPOINT"),
    "chat": Provider("openai:open_chat", ("AUTODEV_API_KEY", "OPENAI_API_KEY"), address="OPENAI_BASE_URL"),
    "ollama": Provider("openai:open_ollama", ("AUTODEV_API_KEY",)),
    "local": Provider("local.provider:open_local", (), preset="paper", protocol="text", context_tokens=8192),
}
DEFAULT_MODELS = {"ANTHROPIC_API_KEY": "anthropic:claude-sonnet-5-6", "OPENAI_API_KEY": "openai:gpt-6.2-sol"}


def default_model() -> tuple[str, str]:
    """The model, and the variable that chose it."""
    for variable, model in DEFAULT_MODELS.items():
        if os.environ.get(variable, "").strip():
            return model, variable
    raise UsageError(
        f"No model was given, and no key is set. Set {' or '.join(DEFAULT_MODELS)}; or pass --model chat:NAME "
        "--base-url URL for a server of your own, or --model local:HuggingFaceTB/SmolLM2-1.7B-Instruct to try it out."
    )


def provider_of(model: str) -> Provider:
    provider, _, name = model.partition(":")
    if provider in PROVIDERS and name.strip():
        return PROVIDERS[provider]
    if name.strip():
        problem = f'Unknown provider "{provider}".{suggestion(provider, PROVIDERS)}'
    else:
        problem = f'"{model}" is not of the form PROVIDER:NAME.'
    raise UsageError(f"{problem} The providers are: {join_limited(PROVIDERS, 30)}.")


def import_opener(model: str) -> Opener:
    """This blocks for as long as the SDK takes to load."""
    name = f"autodev.models.{provider_of(model).opener}"
    with _importing:
        try:
            opener: Opener = pkgutil.resolve_name(name)
        except Exception:
            # A later release of an SDK may depend on the order of its own imports.
            if not stop_deferring():
                raise
            opener = pkgutil.resolve_name(name)
    return opener
