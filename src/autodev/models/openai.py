"""The providers that go through the `openai` SDK: `openai:`, `azure:`, `chat:` and `ollama:`."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import openai

from autodev.core.errors import UsageError
from autodev.models.credentials import NO_KEY, find_address, find_key, is_web_address
from autodev.models.protocol import Model, ModelSettings
from autodev.models.streaming import StreamingModel
from autodev.models.wire.chat import chat_format
from autodev.models.wire.responses import responses_format

_AZURE_API_VERSION = "2025-04-01-preview"
_OLLAMA_PORT = 11434


@asynccontextmanager
async def open_openai(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a model through OpenAI's Responses API."""
    key = find_key("OPENAI_API_KEY")
    address = find_address(settings.base_url, "OPENAI_BASE_URL")
    if not (key or address):
        raise UsageError("openai: needs a key. Set OPENAI_API_KEY.")
    async with openai.AsyncOpenAI(api_key=key or NO_KEY, base_url=address) as client:
        yield _responses_model(client, settings, "Check OPENAI_API_KEY.")


@asynccontextmanager
async def open_azure(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a deployment on Azure OpenAI. The SDK reads the key from the environment."""
    endpoint = find_address(settings.base_url, "AZURE_OPENAI_ENDPOINT")
    if not (endpoint and find_key("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")):
        raise UsageError(
            "azure: needs AZURE_OPENAI_ENDPOINT, and AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN. Set them."
        )
    async with openai.AsyncAzureOpenAI(
        azure_endpoint=re.sub(r"/openai(/v1)?/?$", "", endpoint),
        api_version=os.environ.get("OPENAI_API_VERSION") or _AZURE_API_VERSION,
    ) as client:
        yield _responses_model(client, settings, "Check AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN.")


@asynccontextmanager
async def open_chat(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a model on any server that has the Chat Completions API."""
    key = find_key("AUTODEV_API_KEY", "OPENAI_API_KEY")
    address = find_address(settings.base_url, "OPENAI_BASE_URL")
    if not (key or address):
        raise UsageError("chat: needs a server. Pass --base-url URL, or set OPENAI_API_KEY to use OpenAI's.")
    async with openai.AsyncOpenAI(api_key=key or NO_KEY, base_url=address) as client:
        yield _chat_model(client, settings)


@asynccontextmanager
async def open_ollama(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a model that Ollama serves."""
    address = _ollama_address(settings.base_url)
    async with openai.AsyncOpenAI(api_key=find_key("AUTODEV_API_KEY") or NO_KEY, base_url=address) as client:
        yield _chat_model(client, settings)


def _ollama_address(base_url: str | None) -> str:
    """Return the URL of Ollama's API. OLLAMA_HOST may leave out the scheme, the host or the port."""
    address = base_url or os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    if "://" not in address:
        if address.startswith(":"):
            address = f"127.0.0.1{address}"
        if not re.search(r":\d+/?$", address):
            address = f"{address}:{_OLLAMA_PORT}"
        address = f"http://{address}"
    if not is_web_address(address):
        raise UsageError(f"OLLAMA_HOST is not valid. It should look like 127.0.0.1:{_OLLAMA_PORT}.")
    return address.rstrip("/").removesuffix("/v1") + "/v1"


def _responses_model(client: openai.AsyncOpenAI, settings: ModelSettings, key_advice: str) -> Model:
    wire_format = responses_format(settings.name, settings.effort, settings.cache_key)
    return StreamingModel(openai, client, wire_format, settings.idle_seconds, key_advice)


def _chat_model(client: openai.AsyncOpenAI, settings: ModelSettings) -> Model:
    wire_format = chat_format(settings.name, settings.effort)
    key_advice = "Set AUTODEV_API_KEY to a key that this server accepts."
    return StreamingModel(openai, client, wire_format, settings.idle_seconds, key_advice)
