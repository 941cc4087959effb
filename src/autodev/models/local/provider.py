"""Starting llama.cpp, and sharing it.

It runs in a child process, so that Ctrl-C need not wait for a download or a prompt, and a model file that
crashes llama.cpp ends in a message.

`local:`, embedded llama.cpp.
"""

import asyncio
import json
import os
import secrets
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import IO

import openai

from autodev.core.errors import ModelError, UsageError, require_extra
from autodev.models.protocol import Model, ModelSettings
from autodev.models.streaming import StreamingModel
from autodev.models.wire.chat import chat_format

_REPLIES_IN_CONTEXT = 4
_VARIED = 0.4
_PACKAGES = ("xllamacpp", "gguf", "huggingface_hub", "safetensors", "ml_dtypes")


@dataclass
class _Server:
    stack: AsyncExitStack = field(default_factory=AsyncExitStack)
    starting: asyncio.Lock = field(default_factory=asyncio.Lock)
    access: tuple[str, str] | None = None
    users: int = 0


_servers: dict[tuple[str, int | None], _Server] = {}
_keepers: list[AsyncExitStack] = []


@asynccontextmanager
async def keeping_loaded() -> AsyncIterator[None]:
    """Within this, a model that has been loaded stays so between runs, and keeps its cache."""
    async with AsyncExitStack() as keeper:
        _keepers.append(keeper)
        try:
            yield
        finally:
            _keepers.remove(keeper)


@asynccontextmanager
async def shared_server(settings: ModelSettings) -> AsyncIterator[tuple[str, str]]:
    """Agents and attempts share one, as several would fight over the cores and each hold the weights."""
    server = _servers.setdefault(name := (settings.name, settings.context_tokens), _Server())
    server.users += 1
    try:
        async with server.starting:
            if not server.access:
                server.access = await server.stack.enter_async_context(_serve(settings))
                for keeper in _keepers:
                    server.users += 1
                    keeper.push_async_callback(_release, name)
        yield server.access
    finally:
        await _release(name)


async def _release(name: tuple[str, int | None]) -> None:
    _servers[name].users -= 1
    if not _servers[name].users:
        await _servers.pop(name).stack.aclose()


@asynccontextmanager
async def _serve(settings: ModelSettings) -> AsyncIterator[tuple[str, str]]:
    """Its address and its key."""
    key = secrets.token_hex(16)  # other users of the machine can reach its port
    with tempfile.TemporaryFile() as complaints:
        server = await asyncio.create_subprocess_exec(
            # -P: the working directory is the user's repository, and must not supply modules.
            *(sys.executable, "-P", "-m", "autodev.models.local.server", settings.name, str(settings.context_tokens)),
            env=os.environ | {"AUTODEV_LOCAL_KEY": key},
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=complaints,
            start_new_session=True,
        )
        try:
            yield await _await_address(server, settings, complaints), key
        finally:
            with suppress(ProcessLookupError):
                server.kill()
            await server.communicate()


async def _await_address(server: asyncio.subprocess.Process, settings: ModelSettings, complaints: IO[bytes]) -> str:
    assert server.stdout
    async for line in server.stdout:
        match json.loads(line):
            case {"progress": str(text)}:
                settings.report(text)
            case {"error": str(text), "usage": usage}:
                raise UsageError(text) if usage else ModelError(text)
            case {"address": str(address)}:
                return f"{address}/v1"
    complaints.seek(0)
    said = "\n".join(complaints.read().decode(errors="replace").strip().splitlines()[-5:])
    raise ModelError(f"llama.cpp could not load {settings.name}. Check that it is a whole GGUF chat model.\n{said}")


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
