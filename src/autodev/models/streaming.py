"""Makes one streamed call through either SDK, in any of the formats in `wire`."""

import asyncio
import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

from autodev.core.errors import AccessRefused, ModelError, TransientError
from autodev.core.messages import CHARACTERS_PER_TOKEN, Reply, Request, Usage, UserMessage, estimate_tokens
from autodev.models.credentials import KEY_PLACEHOLDER
from autodev.models.errors import ApiErrorBody
from autodev.models.protocol import OnText
from autodev.models.wire.format import Json, ReplyReader, RequestEncoder, WireFormat

BodyAdapter = Callable[[Json], Json]

_CONNECT_SECONDS = 30
# A server that sends only keep-alive signals may be thinking, so it gets longer than a silent one.
_KEEP_ALIVE_FACTOR = 4
# What a reader raises when an event does not have the shape that its format promises.
_MALFORMED_EVENT_ERRORS = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


@dataclass
class StreamingModel:
    """A `Model` that sends requests through an SDK's client, and turns every failure into a `ModelError`."""

    sdk: ModuleType  # `anthropic` or `openai`, whose clients, streams and errors have the same shape
    client: Any
    wire_format: WireFormat
    idle_seconds: float | None  # how long the server may be silent; None means for ever
    key_advice: str  # what to tell the user if the server refuses the key
    adapt_body: BodyAdapter | None = None  # for clients that rewrite a request, and so need it as data, not bytes

    def __post_init__(self) -> None:
        self._encoder = RequestEncoder(self.wire_format)
        self._cached_tokens = 0  # how much of the last prompt the server has in its cache
        address = self.client.base_url.copy_with(username=None, password=None, query=None)
        self._server = f"The model's server at {str(address).rstrip('/')}"

    async def reply(self, request: Request, on_text: OnText) -> Reply:
        reader = self.wire_format.reader()
        try:
            reply = await self._call(request, reader, on_text)
        except ModelError as error:
            # A reply that breaks off is billed all the same.
            has_begun = reader.characters or reader.usage.tokens
            error.usage = self._usage(request, reader) if has_begun else Usage()
            raise
        usage = self._usage(request, reader)
        uses_cache = usage.cache_read_tokens or usage.cache_write_tokens
        self._cached_tokens = usage.input_tokens if uses_cache else 0
        return replace(reply, usage=usage)

    async def _call(self, request: Request, reader: ReplyReader, on_text: OnText) -> Reply:
        """Send the request and read the reply, translating the SDK's errors."""
        try:
            async with await self._open_stream(self._encoder.encode(request)) as stream:
                await self._require_event_stream(stream.response)
                await self._read_events(stream, reader, on_text)
            if reply := reader.finish(request):
                return reply
            raise TransientError(f"{self._server} ended its stream before the reply was complete.")
        except (self.sdk.APITimeoutError, TimeoutError):
            raise TransientError(f"{self._server} went silent. AUTODEV_IDLE_TIMEOUT allows it more time.") from None
        except self.sdk.APIConnectionError as error:
            raise self._connection_error(error.__cause__ or error) from None
        except self.sdk.APIStatusError as error:
            raise self._server_error(ApiErrorBody(error.body, error.status_code, error.response.headers)) from None
        except self.sdk.APIError as error:
            raise self._server_error(ApiErrorBody(error.body)) from None
        except ApiErrorBody as body:
            raise self._server_error(body) from None
        except _MALFORMED_EVENT_ERRORS:
            message = f"{self._server} sent something that is not a {self.wire_format.name} stream."
            raise TransientError(message) from None

    async def _open_stream(self, body: bytes) -> Any:
        payload = {"body": self.adapt_body(json.loads(body))} if self.adapt_body else {"content": body}
        options = {"max_retries": 0, "timeout": self.sdk.Timeout(self.idle_seconds, connect=_CONNECT_SECONDS)}
        try:
            # The SDKs' typed `create` walks the whole history, which would make each step slower than the last.
            return await self.client.post(
                self.wire_format.path,
                **payload,
                options=options,
                cast_to=object,
                stream=True,
                stream_cls=self.sdk.AsyncStream[object],
            )
        except self.sdk.APIError:
            raise
        except Exception as error:
            # The clouds' sign-in libraries raise errors that have no common base.
            raise AccessRefused(f"The request could not be made: {str(error).rstrip('.')}. {self.key_advice}") from None

    async def _require_event_stream(self, response: Any) -> None:
        """Raise if a 200 response holds a JSON document or a web page in place of a stream."""
        content_type = response.headers.get("content-type", "")
        if content_type.startswith("application/json"):
            body = json.loads(await response.aread())
            if isinstance(body, list) or body.get("error"):
                raise ApiErrorBody(body, headers=response.headers)
        if content_type.startswith(("application/json", "text/html")):
            raise TransientError(f"{self._server} did not answer with a stream. Check --base-url.", wrong_address=True)

    async def _read_events(self, stream: Any, reader: ReplyReader, on_text: OnText) -> None:
        async with asyncio.timeout_at(self._next_event_deadline()) as timeout:
            async for event in stream:
                timeout.reschedule(self._next_event_deadline())
                if text := reader.add(event):
                    on_text(text)

    def _next_event_deadline(self) -> float | None:
        if self.idle_seconds is None:
            return None
        return asyncio.get_running_loop().time() + self.idle_seconds * _KEEP_ALIVE_FACTOR

    def _connection_error(self, cause: BaseException) -> TransientError:
        # The class is compared by name, because the SDK chooses the HTTP library.
        if type(cause).__name__ == "ConnectError":
            advice = "Check that it is running, and check --base-url."
            return TransientError(f"{self._server} cannot be reached ({cause}). {advice}", wrong_address=True)
        return TransientError(f"{self._server} hung up ({str(cause) or type(cause).__name__}).")

    def _server_error(self, body: ApiErrorBody) -> ModelError:
        # Servers quote the key that they refuse.
        key = getattr(self.client, "api_key", None)
        if key and len(key) > 3:
            body.message = body.message.replace(key, KEY_PLACEHOLDER)
        return body.as_error(self._server, self.key_advice)

    def _usage(self, request: Request, reader: ReplyReader) -> Usage:
        """Return the server's token counts. Missing ones are estimated, so that no call escapes the limits."""
        usage = reader.usage
        if not usage.input_tokens:
            prompt_tokens = estimate_tokens(UserMessage(f"{request.system}{request.tools}"), *request.messages)
            usage = Usage(
                input_tokens=prompt_tokens,
                output_tokens=usage.output_tokens,
                cache_read_tokens=min(prompt_tokens, self._cached_tokens),
            )
        if not usage.output_tokens:
            usage = replace(usage, output_tokens=math.ceil(reader.characters / CHARACTERS_PER_TOKEN))
        return usage
