"""`local:`, embedded llama.cpp."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import openai

from autodev.core.errors import UsageError, require_extra
from autodev.models.llama.lifetime import shared_server
from autodev.models.protocol import Model, ModelSettings
from autodev.models.streaming import StreamingModel
from autodev.models.wire.chat import chat_format

_REPLIES_IN_CONTEXT = 4
_VARIED = 0.4
_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub", "safetensors", "ml_dtypes")


@asynccontextmanager
async def open_local(settings: ModelSettings) -> AsyncIterator[Model]:
    require_extra("local", "local:", *_PACKAGES)
    if settings.base_url:
        raise UsageError("local: runs the model itself. Drop --base-url, or use chat:NAME for that server.")
    async with shared_server(settings) as (address, key):
        no_proxy = openai.DefaultAsyncHttpxClient(trust_env=False)
        async with openai.AsyncOpenAI(api_key=key, base_url=address, http_client=no_proxy) as client:
            # Further attempts would only repeat the first, if they too always took the likeliest token.
            sampling = {"temperature": _VARIED if settings.attempt > 1 else 0, "seed": settings.attempt}
            most = (settings.context_tokens or 0) // _REPLIES_IN_CONTEXT
            format = chat_format(settings.name, settings.effort, **sampling, max_tokens=most)
            # No idle timeout: on a CPU, a long prompt takes many minutes to read.
            yield StreamingModel(openai, client, format, idle_seconds=None, key_advice="")
