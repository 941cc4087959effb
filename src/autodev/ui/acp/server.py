"""`autodev acp`: the protocol's methods, on standard input and output.

What an editor sends, in AutoDev's terms.
"""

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
from autodev.runs.chat import ChatSession
from autodev.runs.request import RunRequest
from autodev.ui.acp.requests import read_servers
from autodev.ui.acp.session import AcpSession
from autodev.ui.render.terminal import escape_controls
from autodev.workspace.git.repository import find_repository

_INVALID_PARAMS, _INTERNAL_ERROR = -32602, -32603


async def serve(options: RunRequest) -> None:
    """Until the editor disconnects. Runs that are under way are then stopped and saved."""
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in (os.fstat(0).st_mode, os.fstat(1).st_mode)):
        raise UsageError("`autodev acp` talks to an editor through pipes. Add it as an agent in the editor's settings.")
    agent = _Agent(options)
    try:
        await run_agent(cast(Any, agent))  # the SDK answers for the optional methods that it lacks
    finally:
        await shielded(asyncio.gather(*(session.close() for session in agent.sessions.values())))


class _Agent:
    def __init__(self, options: RunRequest) -> None:
        self._options = options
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
        with _for_the_editor():
            (dialogue := self._dialogue(cwd, mcp_servers)).save()
        self.sessions[dialogue.id] = AcpSession(dialogue, self._client)
        return schema.NewSessionResponse(session_id=dialogue.id)

    async def load_session(self, cwd: str, session_id: str, mcp_servers: Any = None, **_: Any) -> Any:
        if session_id in self.sessions:
            await self.sessions.pop(session_id).close()
        with _for_the_editor():
            (dialogue := self._dialogue(cwd, mcp_servers)).load(session_id)
            self.sessions[session_id] = AcpSession(dialogue, self._client)
            await self.sessions[session_id].replay()
        return schema.LoadSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _for_the_editor():
            if session_id not in self.sessions:
                raise UsageError(f'There is no session "{session_id}". Start a new one, or load it.')
            return schema.PromptResponse(stop_reason=await self.sessions[session_id].prompt(prompt))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session_id in self.sessions:
            self.sessions[session_id].cancel()

    def _dialogue(self, cwd: str, servers: Any) -> ChatSession:
        find_repository(Path(cwd))
        steering = UserControls(is_conversation=True)
        return ChatSession(Path(cwd), replace(self._options, servers=read_servers(servers), controls=steering))


@contextmanager
def _for_the_editor() -> Iterator[None]:
    try:
        yield
    except (AutoDevError, OSError) as error:
        code = _INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR
        raise RequestError(code, escape_controls(str(to_user_error(error)))) from None
