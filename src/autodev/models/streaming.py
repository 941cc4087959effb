"""One streamed call through either SDK, in any of the formats in `wire`."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from autodev.core.errors import AccessRefused, ModelError, TransientError
from autodev.core.messages import CHARACTERS_PER_TOKEN, Reply, Request, Usage, UserMessage, estimate_tokens
from autodev.models.credentials import HIDDEN
from autodev.models.errors import ApiErrorBody
from autodev.models.protocol import OnText
from autodev.models.wire.format import ReplyReader, RequestEncoder, WireFormat

_CONNECT_SECONDS = 30
# A server that sends only keep-alive signals may be thinking, so it gets longer than a silent one.
_KEEP_ALIVE_FACTOR = 4
_GARBLED = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass
class StreamingModel:
    sdk: ModuleType  # `anthropic` or `openai`, whose clients, streams and errors have the same shape
    client: Any
    format: WireFormat
    idle_seconds: float | None
    key_advice: str
    # For clients that rewrite a request, and so need it as data.
    adapt: Callable[[dict[str, Any]], dict[str, Any]] | None = None

    def __post_init__(self) -> None:
        self._encoder = RequestEncoder(self.format)
        self._cached_tokens = 0
        address = self.client.base_url.copy_with(username=None, password=None, query=None)
        self._server = f"The model's server at {str(address).rstrip('/')}"

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        reader = self.format.reader()
        try:
            reply = await self._attempt(request, reader, on_text)
        except ModelError as error:
            # A reply that breaks off is billed all the same.
            error.usage = self._usage(request, reader) if reader.characters or reader.usage.tokens else Usage()
            raise
        usage = self._usage(request, reader)
        self._cached_tokens = usage.input_tokens if usage.cache_read_tokens or usage.cache_write_tokens else 0
        return replace(reply, usage=usage)

    async def _attempt(self, request: Request, reader: ReplyReader, on_text: OnText) -> Reply:
        try:
            async with await self._open(self._encoder.encode(request)) as stream:
                await self._require_stream(stream.response)
                await self._read(stream, reader, on_text)
            if reply := reader.finish(request):
                return reply
            raise TransientError(f"{self._server} ended its stream before the reply was complete.")
        except (self.sdk.APITimeoutError, TimeoutError):
            raise TransientError(f"{self._server} went silent. AUTODEV_IDLE_TIMEOUT allows it more time.") from None
        except self.sdk.APIConnectionError as error:
            cause = error.__cause__ or error
            if type(cause).__name__ != "ConnectError":
                raise TransientError(f"{self._server} hung up ({str(cause) or type(cause).__name__}).") from None
            advice = "Check that it is running, and check --base-url."
            raise TransientError(f"{self._server} cannot be reached ({cause}). {advice}", wrong_address=True) from None
        except self.sdk.APIStatusError as error:
            raise self._refusal(ApiErrorBody(error.body, error.status_code, error.response.headers)) from None
        except self.sdk.APIError as error:
            raise self._refusal(ApiErrorBody(error.body)) from None
        except ApiErrorBody as complaint:
            raise self._refusal(complaint) from None
        except _GARBLED:
            raise TransientError(f"{self._server} sent something that is not a {self.format.name} stream.") from None

    async def _open(self, body: bytes) -> Any:
        payload = {"body": self.adapt(json.loads(body))} if self.adapt else {"content": body}
        options = {"max_retries": 0, "timeout": self.sdk.Timeout(self.idle_seconds, connect=_CONNECT_SECONDS)}
        try:
            # `post` rather than a typed `create`, whose walk over the whole history grows with each step.
            return await self.client.post(
                self.format.path,
                **payload,
                options=options,
                cast_to=object,
                stream=True,
                stream_cls=self.sdk.AsyncStream[object],
            )
        except self.sdk.APIError:
            raise
        except Exception as error:
            # The clouds' sign-in libraries each raise errors of their own.
            raise AccessRefused(f"The request could not be made: {str(error).rstrip('.')}. {self.key_advice}") from None

    async def _require_stream(self, response: Any) -> None:
        kind = response.headers.get("content-type", "")
        if kind.startswith("application/json"):
            body = json.loads(await response.aread())
            if isinstance(body, list) or body.get("error"):
                raise ApiErrorBody(body, headers=response.headers)
        if kind.startswith(("application/json", "text/html")):
            raise TransientError(f"{self._server} did not answer with a stream. Check --base-url.", wrong_address=True)

    async def _read(self, stream: Any, reader: ReplyReader, on_text: OnText) -> None:
        patience = self.idle_seconds and self.idle_seconds * _KEEP_ALIVE_FACTOR
        async with asyncio.timeout(patience) as deadline:
            async for event in stream:
                deadline.reschedule(patience and asyncio.get_running_loop().time() + patience)
                if text := reader.add(event):
                    on_text(text)

    def _refusal(self, complaint: ApiErrorBody) -> ModelError:
        # Servers quote the key that they refuse.
        if key := getattr(self.client, "api_key", None):
            complaint.message = complaint.message.replace(key, HIDDEN) if len(key) > 3 else complaint.message
        return complaint.as_error(self._server, self.key_advice)

    def _usage(self, request: Request, reader: ReplyReader) -> Usage:
        """As the server counted it, or else an estimate, so that no call is free."""
        usage = reader.usage
        if not usage.input_tokens:
            prompt = estimate_tokens(UserMessage(f"{request.system}{request.tools}"), *request.messages)
            usage = Usage(prompt, usage.output_tokens, min(prompt, self._cached_tokens))
        return replace(usage, output_tokens=usage.output_tokens or -(-reader.characters // CHARACTERS_PER_TOKEN))
