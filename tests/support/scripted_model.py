"""A scripted model that runs in the test's process, with no HTTP and no SDK client."""

import asyncio
import json
import socket
import threading
from concurrent.futures import Future
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from unittest import mock

from autodev.models import openai as openai_provider
from autodev.models.errors import ApiErrorBody
from autodev.models.wire.chat import chat_format
from autodev.models.wire.format import RequestEncoder
from support.apis import chat
from support.player import ScriptPlayer
from support.script import Error, Turn


class ScriptedModel(ScriptPlayer):
    """Stands in for the `chat` provider inside a `with` block, for the runs whose base URL is `url`.

    It plays `Turn` and `Error` items. The other items describe HTTP, and need a `ModelServer`. Requests are kept and
    checked in the Chat Completions format, so a test reads them as it would read a server's.
    """

    def __enter__(self):
        self.api = chat
        self._cleanup = ExitStack()
        # Nothing listens on this port, so a real client that is given the address by mistake reaches no one.
        reserved = self._cleanup.enter_context(socket.socket())
        reserved.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        self._open_other = openai_provider.open_chat
        self._cleanup.enter_context(mock.patch.object(openai_provider, "open_chat", self._open))
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def url_for(self, model):
        """The base URL that selects this model."""
        assert model.startswith("chat:"), f"{model} needs a ModelServer"
        return self.url

    def _open(self, settings):
        if settings.base_url != self.url:
            return self._open_other(settings)
        return nullcontext(_Client(self, chat_format(settings.name, settings.effort)))


class _Client:
    """The `Model` that one agent calls."""

    def __init__(self, player, wire_format):
        self._player = player
        self._format = wire_format
        self._encoder = RequestEncoder(wire_format)

    async def reply(self, request, on_text):
        body = json.loads(self._encoder.encode(request))
        answer = await _in_daemon_thread(self._player.answer, body, {"Content-Type": "application/json"})
        if isinstance(answer, Error):
            status, template = chat.ERRORS[answer.kind]
            headers = {name.lower(): value for name, value in answer.headers.items()}
            error = ApiErrorBody(json.loads(self._player.error_body(template)), status, headers)
            raise error.as_error("The scripted model", "Check the script.")
        assert isinstance(answer, Turn), f"{answer} needs a ModelServer"

        reader = self._format.reader()
        frames, ending = chat.frames(answer, body, self._player.usage(answer, body), self._player)
        for _, chunk in frames + ending:
            if chunk != "[DONE]" and (text := reader.add(chunk)):
                on_text(text)
        return replace(reader.finish(request), usage=reader.usage)


async def _in_daemon_thread(function, *arguments):
    """A function in a script may wait for the run, so it can neither block the event loop nor delay its end."""
    result = Future()
    result.set_running_or_notify_cancel()

    def call():
        try:
            result.set_result(function(*arguments))
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=call, daemon=True).start()
    return await asyncio.wrap_future(result)
