"""`chat:`, any Chat Completions server, through the `openai` SDK."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import openai

from autodev.core.errors import ModelError, UsageError
from autodev.core.messages import Reply, Request
from autodev.models.chat_wire import Chunk, ReplyBuilder, RequestEncoder
from autodev.models.protocol import Model, ModelSettings, OnText

_NO_KEY = "no-key-was-set"  # the SDK refuses an empty one
_CHECK_KEY = "Set AUTODEV_API_KEY to a key that this server accepts."
_ADVICE = {
    401: _CHECK_KEY,
    403: _CHECK_KEY,
    404: "Check the model's name, and --base-url, which usually ends in /v1.",
    429: "Check the account's limits, or try again later.",
}


class ChatModel:
    def __init__(
        self, client: openai.AsyncOpenAI, name: str, context_tokens: int | None = None, **parameters: object
    ) -> None:
        self.context_tokens = context_tokens
        self._client = client
        self._encoder = RequestEncoder(
            {"model": name, "stream": True, "stream_options": {"include_usage": True}, **parameters}
        )
        self._call_ids: set[str] = set()

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        builder = ReplyBuilder()
        try:
            # `post` rather than `chat.completions.create`, whose walk over the typed history grows with each step.
            stream = await self._client.post(
                "/chat/completions",
                content=self._encoder.encode(request),
                cast_to=object,
                stream=True,
                stream_cls=openai.AsyncStream[object],
            )
            async with stream:
                async for chunk in stream:
                    if text := builder.add(Chunk.model_validate(chunk)):
                        on_text(text)
        except openai.APITimeoutError:
            raise self._error("did not answer in time. Check that it is working, and try again.") from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            raise self._error(
                f"cannot be reached, or hung up ({cause}). Check that it is running, and check --base-url."
            ) from None
        except openai.APIStatusError as error:
            advice = _ADVICE.get(error.status_code, "")
            raise self._error(f"answered {error.status_code}: {self._complaint(error)} {advice}") from None
        except openai.APIError as error:
            raise self._error(f"failed during its reply: {self._complaint(error)} Try again.") from None
        except ValueError:
            raise self._error("sent something that is not a Chat Completions stream. Check --base-url.") from None
        if builder.finish_reason is None:
            raise self._error("ended its stream before the reply was complete. Check --base-url, or try again.")
        if builder.finish_reason == "content_filter":
            raise self._error("withheld the reply through its content filter. Reword the objective.")
        return builder.build(self._call_ids)

    def _complaint(self, error: openai.APIError) -> str:
        said = error.body.get("message") if isinstance(error.body, dict) else None
        # Servers quote the key that they refuse.
        return (
            " ".join(str(said or error.message).replace(self._client.api_key, "[key]").split())[:500].rstrip(".") + "."
        )

    def _error(self, what: str) -> ModelError:
        address = self._client.base_url.copy_with(username=None, password=None, query=None)
        return ModelError(f"The model's server at {str(address).rstrip('/')} {what}".strip())


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    key = (os.environ.get("AUTODEV_API_KEY") or os.environ.get("OPENAI_API_KEY", "")).strip()
    base_url = settings.base_url or os.environ.get("OPENAI_BASE_URL") or None
    if not base_url and not key:
        raise UsageError("chat: needs a server. Pass --base-url URL, or set OPENAI_API_KEY to use OpenAI's.")
    if base_url and not _is_web_address(base_url):
        raise UsageError("The base URL is not valid. It should look like http://localhost:8000/v1.")
    if not (key.isascii() and key.isprintable()):
        raise UsageError("The API key holds a line break or a non-ASCII character. Copy it again.")
    async with openai.AsyncOpenAI(api_key=key or _NO_KEY, base_url=base_url) as client:
        yield ChatModel(client, settings.name)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return url.isprintable() and parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
