"""The providers that go through the `openai` SDK."""

import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import openai
from openai import AsyncOpenAI  # by name, so that it loads now and not on the event loop

from autodev.core.errors import UsageError
from autodev.models.credentials import NO_KEY, find_address, find_key, is_web_address
from autodev.models.protocol import Model, ModelSettings
from autodev.models.streaming import StreamingModel
from autodev.models.wire.chat import chat_format
from autodev.models.wire.responses import responses_format

_AZURE_API_VERSION = "2025-04-01-preview"
_OLLAMA_PORT = 11434
_CHAT_KEY_ADVICE = "Set AUTODEV_API_KEY to a key that this server accepts."


@asynccontextmanager
async def open_openai(settings: ModelSettings) -> AsyncIterator[Model]:
    key, address = find_key("OPENAI_API_KEY"), find_address(settings.base_url, "OPENAI_BASE_URL")
    if not (key or address):
        raise UsageError("openai: needs a key. Set OPENAI_API_KEY.")
    async with AsyncOpenAI(api_key=key or NO_KEY, base_url=address) as client:
        yield _responses(client, settings, "Check OPENAI_API_KEY.")


@asynccontextmanager
async def open_azure(settings: ModelSettings) -> AsyncIterator[Model]:
    endpoint = find_address(settings.base_url, "AZURE_OPENAI_ENDPOINT")
    if not (endpoint and find_key("AZURE_OPENAI_AD_TOKEN", "AZURE_OPENAI_API_KEY")):
        raise UsageError(
            "azure: needs AZURE_OPENAI_ENDPOINT, and AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN. Set them."
        )
    async with openai.AsyncAzureOpenAI(
        azure_endpoint=re.sub(r"/openai(/v1)?/?$", "", endpoint),
        api_version=os.environ.get("OPENAI_API_VERSION") or _AZURE_API_VERSION,
    ) as client:
        yield _responses(client, settings, "Check AZURE_OPENAI_API_KEY or AZURE_OPENAI_AD_TOKEN.")


@asynccontextmanager
async def open_chat(settings: ModelSettings) -> AsyncIterator[Model]:
    key, address = find_key("AUTODEV_API_KEY", "OPENAI_API_KEY"), find_address(settings.base_url, "OPENAI_BASE_URL")
    if not (key or address):
        raise UsageError("chat: needs a server. Pass --base-url URL, or set OPENAI_API_KEY to use OpenAI's.")
    async with AsyncOpenAI(api_key=key or NO_KEY, base_url=address) as client:
        yield _chat(client, settings)


@asynccontextmanager
async def open_ollama(settings: ModelSettings) -> AsyncIterator[Model]:
    address = settings.base_url or os.environ.get("OLLAMA_HOST", "").strip() or "127.0.0.1"
    if "://" not in address:
        host = "127.0.0.1" * address.startswith(":") + address
        address = f"http://{host}" if re.search(r":\d+/?$", host) else f"http://{host}:{_OLLAMA_PORT}"
    if not is_web_address(address):
        raise UsageError(f"OLLAMA_HOST is not valid. It should look like 127.0.0.1:{_OLLAMA_PORT}.")
    address = f"{address.rstrip('/').removesuffix('/v1')}/v1"
    async with AsyncOpenAI(api_key=find_key("AUTODEV_API_KEY") or NO_KEY, base_url=address) as client:
        yield _chat(client, settings)


def _responses(client: AsyncOpenAI, settings: ModelSettings, key_advice: str) -> Model:
    format = responses_format(settings.name, settings.effort, settings.cache_key)
    return StreamingModel(openai, client, format, settings.idle_seconds, key_advice)


def _chat(client: AsyncOpenAI, settings: ModelSettings) -> Model:
    return StreamingModel(
        openai, client, chat_format(settings.name, settings.effort), settings.idle_seconds, _CHAT_KEY_ADVICE
    )
