"""The providers that go through the `anthropic` SDK: `anthropic:`, `bedrock:`, `vertex:` and `foundry:`."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import anthropic

from autodev.core.errors import UsageError, require_extra
from autodev.models.credentials import NO_KEY, find_address, find_key
from autodev.models.protocol import Model, ModelSettings
from autodev.models.streaming import BodyAdapter, StreamingModel
from autodev.models.wire.messages import messages_format, move_cache_control_to_last_block


@asynccontextmanager
async def open_anthropic(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a model through Anthropic's Messages API."""
    key = find_key("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
    address = find_address(settings.base_url, "ANTHROPIC_BASE_URL")
    if not (key or address):
        raise UsageError("anthropic: needs a key. Set ANTHROPIC_API_KEY.")
    if address:
        # This SDK adds /v1 itself. OpenAI's does not, so users often include it.
        address = address.rstrip("/").removesuffix("/v1")
    async with anthropic.AsyncAnthropic(api_key=key or NO_KEY, base_url=address) as client:
        yield _messages_model(client, settings, "Check ANTHROPIC_API_KEY.")


@asynccontextmanager
async def open_bedrock(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a Claude model on Amazon Bedrock."""
    require_extra("bedrock", "bedrock:", "botocore")
    advice = "Check AWS_REGION and your AWS credentials, or AWS_BEARER_TOKEN_BEDROCK."
    with _as_usage_error(advice):
        client = anthropic.AsyncAnthropicBedrock(base_url=settings.base_url)
    async with client:
        yield _messages_model(client, settings, advice, adapt_body=move_cache_control_to_last_block)


@asynccontextmanager
async def open_vertex(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a Claude model on Google's Vertex AI."""
    require_extra("vertex", "vertex:", "google", "google.auth")  # finding `google.auth` imports `google`
    project = os.environ.get("ANTHROPIC_VERTEX_PROJECT_ID") or os.environ.get("GOOGLE_CLOUD_PROJECT")
    if not project:
        raise UsageError("vertex: needs a project. Set ANTHROPIC_VERTEX_PROJECT_ID.")
    region = os.environ.get("CLOUD_ML_REGION") or "global"
    advice = "Sign in with `gcloud auth application-default login`."
    async with anthropic.AsyncAnthropicVertex(project_id=project, region=region, base_url=settings.base_url) as client:
        yield _messages_model(client, settings, advice, adapt_body=move_cache_control_to_last_block)


@asynccontextmanager
async def open_foundry(settings: ModelSettings) -> AsyncIterator[Model]:
    """Open a Claude model on Microsoft Foundry."""
    advice = "Check ANTHROPIC_FOUNDRY_RESOURCE and ANTHROPIC_FOUNDRY_API_KEY."
    with _as_usage_error(advice):
        key = find_key("ANTHROPIC_FOUNDRY_API_KEY") or None
        client = anthropic.AsyncAnthropicFoundry(api_key=key, base_url=settings.base_url)  # type: ignore[arg-type]
    async with client:
        yield _messages_model(client, settings, advice)


def _messages_model(
    client: object, settings: ModelSettings, key_advice: str, adapt_body: BodyAdapter | None = None
) -> Model:
    wire_format = messages_format(settings.name, settings.effort)
    return StreamingModel(anthropic, client, wire_format, settings.idle_seconds, key_advice, adapt_body)


@contextmanager
def _as_usage_error(advice: str) -> Iterator[None]:
    """Turn any error into a `UsageError`. Each cloud's client raises a different type when a setting is missing."""
    try:
        yield
    except Exception as error:
        first_sentence = str(error).partition(". ")[0].rstrip(".")
        raise UsageError(f"{first_sentence}. {advice}") from None
