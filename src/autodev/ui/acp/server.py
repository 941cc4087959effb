"""`autodev acp`: the methods of the Agent Client Protocol, served on standard input and output."""

import asyncio
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any, cast

from acp import PROTOCOL_VERSION, Client, RequestError, run_agent, schema

from autodev.conversation.controls import UserControls
from autodev.core.concurrency import shielded
from autodev.core.errors import AutoDevError, UsageError, to_user_error
from autodev.core.escaping import escape_controls
from autodev.runs.chat import ChatSession
from autodev.runs.request import RunRequest
from autodev.ui.acp.requests import read_servers
from autodev.ui.acp.session import AcpSession
from autodev.workspace.git.repository import find_project

# JSON-RPC's error codes.
_INVALID_PARAMS = -32602
_INTERNAL_ERROR = -32603


async def serve(request: RunRequest) -> None:
    """Serve the editor until it disconnects. Runs that are under way are then stopped and saved."""
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in (os.fstat(0).st_mode, os.fstat(1).st_mode)):
        raise UsageError("`autodev acp` talks to an editor through pipes. Add it as an agent in the editor's settings.")
    agent = _AcpAgent(request)
    try:
        await run_agent(cast(Any, agent))  # the SDK answers for the optional methods that it lacks
    finally:
        await shielded(asyncio.gather(*(session.close() for session in agent.sessions.values())))


class _AcpAgent:
    """The object whose methods the SDK calls, one for each of the protocol's. It keeps the sessions by id."""

    def __init__(self, request: RunRequest) -> None:
        self._request = request
        self.sessions: dict[str, AcpSession] = {}

    def on_connect(self, conn: Client) -> None:
        self._client = conn

    async def initialize(self, **_: Any) -> schema.InitializeResponse:
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="autodev", title="AutoDev", version=version("autodev-agent")),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                mcp_capabilities=schema.McpCapabilities(http=True),
            ),
        )

    async def new_session(self, cwd: str, mcp_servers: Any = None, **_: Any) -> schema.NewSessionResponse:
        with _as_request_errors():
            chat = self._new_chat(cwd, mcp_servers)
            chat.save()
        self.sessions[chat.id] = AcpSession(chat, self._client)
        return schema.NewSessionResponse(session_id=chat.id)

    async def load_session(self, cwd: str, session_id: str, mcp_servers: Any = None, **_: Any) -> Any:
        if session_id in self.sessions:
            await self.sessions.pop(session_id).close()
        with _as_request_errors():
            chat = self._new_chat(cwd, mcp_servers)
            chat.load(session_id)
            self.sessions[session_id] = AcpSession(chat, self._client)
            await self.sessions[session_id].replay()
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _as_request_errors():
            if session_id not in self.sessions:
                raise UsageError(f'There is no session "{session_id}". Start a new one, or load it.')
            return schema.PromptResponse(stop_reason=await self.sessions[session_id].prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self.sessions:
            self.sessions[session_id].cancel()

    def _new_chat(self, cwd: str, servers: Any) -> ChatSession:
        find_project(Path(cwd))  # if it is not a folder, the error comes now and not at the first prompt
        controls = UserControls(is_conversation=True)
        return ChatSession(Path(cwd), replace(self._request, servers=read_servers(servers), controls=controls))


@contextmanager
def _as_request_errors() -> Iterator[None]:
    """Turn an error in the block into a JSON-RPC error, whose message the editor shows."""
    try:
        yield
    except (AutoDevError, OSError) as error:
        code = _INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR
        raise RequestError(code, escape_controls(str(to_user_error(error)))) from None
