"""The providers that go through the `anthropic` SDK."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anthropic
from anthropic import AsyncAnthropic  # by name, so that it loads now and not on the event loop

from autodev.core.errors import UsageError, require_extra
from autodev.models.credentials import NO_KEY, find_address, find_key
from autodev.models.protocol import Model, ModelSettings
from autodev.models.streaming import StreamingModel
from autodev.models.wire.messages import cache_by_block, messages_format


@asynccontextmanager
async def open_anthropic(settings: ModelSettings) -> AsyncIterator[Model]:
    key = find_key("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    address = find_address(settings.base_url, "ANTHROPIC_BASE_URL")
    if not (key or address):
        raise UsageError("anthropic: needs a key. Set ANTHROPIC_API_KEY.")
    # This SDK adds /v1 itself, and the other one does not.
    address = address and address.rstrip("/").removesuffix("/v1")
    async with AsyncAnthropic(api_key=key or NO_KEY, base_url=address) as client:
        yield _model(client, settings, "Check ANTHROPIC_API_KEY.")


@asynccontextmanager
async def open_bedrock(settings: ModelSettings) -> AsyncIterator[Model]:
    require_extra("bedrock", "bedrock:", "botocore")
    advice = "Check AWS_REGION and your AWS credentials, or AWS_BEARER_TOKEN_BEDROCK."
    with _explained(advice):
        client = anthropic.AsyncAnthropicBedrock(base_url=settings.base_url)
    async with client:
        yield _model(client, settings, advice, cloud=True)


@asynccontextmanager
async def open_vertex(settings: ModelSettings) -> AsyncIterator[Model]:
    require_extra("vertex", "vertex:", "google", "google.auth")  # looking for the second needs the first
    if not (project := os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or os.environ.get("GOOGLE_CLOUD_PROJECT")):
        raise UsageError("vertex: needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
    region = os.environ.get("CLOUD_ML_REGION") or "global"
    async with anthropic.AsyncAnthropicVertex(project_id=project, region=region, base_url=settings.base_url) as client:
        yield _model(client, settings, "Sign in with `gcloud auth application-default login`.", cloud=True)


@asynccontextmanager
async def open_foundry(settings: ModelSettings) -> AsyncIterator[Model]:
    advice = "Check ANTHROPIC_FOUNDRY_RESOURCE and ANTHROPIC_FOUNDRY_API_KEY."
    with _explained(advice):
        key = find_key("ANTHROPIC_FOUNDRY_API_KEY") or None
        client = anthropic.AsyncAnthropicFoundry(api_key=key, base_url=settings.base_url)  # type: ignore[arg-type]
    async with client:
        yield _model(client, settings, advice)


def _model(client: object, settings: ModelSettings, key_advice: str, cloud: bool = False) -> Model:
    format = messages_format(settings.name, settings.effort)
    return StreamingModel(
        anthropic, client, format, settings.idle_seconds, key_advice, cache_by_block if cloud else None
    )


@contextmanager
def _explained(advice: str) -> Iterator[None]:
    """A cloud's client finds its own settings, and each has its own errors for one that is missing."""
    try:
        yield
    except Exception as error:
        raise UsageError(f"{str(error).partition('. ')[0].rstrip('.')}. {advice}") from None
