"""The providers by name. Each is a module with `open_model`, imported only when it is chosen."""

import importlib
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import NamedTuple

from autodev.core.errors import UsageError
from autodev.core.text import suggestion
from autodev.models.protocol import Model, ModelSettings


class Provider(NamedTuple):
    module: str
    preset: str
    example: str


PROVIDERS = {
    "chat": Provider("chat", "swe", "--model chat:NAME --base-url URL for a Chat Completions server"),
    "local": Provider("local", "paper", "--model local:HuggingFaceTB/SmolLM2-1.7B-Instruct to try it with no key"),
}


def provider_of(model: str) -> Provider:
    provider, _, name = model.partition(":")
    if provider in PROVIDERS and name:
        return PROVIDERS[provider]
    if not model:
        problem = "No model was given."
    elif name:
        problem = f'Unknown provider "{provider}".{suggestion(provider, PROVIDERS)}'
    else:
        problem = f'"{model}" is not of the form PROVIDER:NAME.'
    raise UsageError(f"{problem} Pass {', or '.join(known.example for known in PROVIDERS.values())}.")


def open_model(model: str, base_url: str | None, report: Callable[[str], None]) -> AbstractAsyncContextManager[Model]:
    module = importlib.import_module(f"autodev.models.{provider_of(model).module}")
    opened: AbstractAsyncContextManager[Model] = module.open_model(
        ModelSettings(model.partition(":")[2], base_url, report)
    )
    return opened
