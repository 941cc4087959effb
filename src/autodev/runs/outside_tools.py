"""Which tools from beyond AutoDev each agent has: those of MCP servers, and functions of the user's."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import AutoDevError, ToolError, UsageError, require_extra
from autodev.core.settings import VARIABLE, AgentSettings, Server, Settings
from autodev.core.text import listed, suggestion
from autodev.runs.options import Options
from autodev.tools.tool import Tool

_MOST_TOOLS = 128  # in one request, for OpenAI


class OutsideTools:
    def __init__(self, settings: Settings, options: Options) -> None:
        """Raises now for whatever can be known without starting a server."""
        self._agents = settings.agents
        self._functions = options.functions
        own = {server.name: server for server in settings.servers}
        known = {server.name: server for server in options.servers} | own
        wanted = {server: agent.name for agent in settings.agents for server, _ in _grants(agent)}
        for name, agent in wanted.items():
            if name not in known:
                fix = suggestion(name, known) or " Declare it under `mcp` in the rules."
                raise UsageError(f'The agent "{agent}" is granted tools of the unknown MCP server "{name}".{fix}')
            require_extra("mcp", f"The MCP server {name}", "mcp")
        self._servers = [_expanded(own[name]) if name in own else known[name] for name in wanted]
        self.notes = [
            f"No agent has the tools of the MCP server {name}. To grant them, add {name}.* to an agent's commands."
            for name in known
            if name not in wanted
        ]
        names = [agent.name for agent in settings.agents]
        if strangers := {name for function in self._functions for name in function.agents or ()} - set(names):
            raise UsageError(f"A tool is for {listed(sorted(strangers))}, but the agents are: {listed(names)}.")

    async def open(self, stack: AsyncExitStack, repository: Path) -> dict[str, list[Tool]]:
        """By agent. The servers end with `stack`."""
        offered = {server.name: await _start(server, stack, repository) for server in self._servers}
        return {agent.name: self._granted(agent, offered) for agent in self._agents}

    def _granted(self, agent: AgentSettings, offered: dict[str, dict[str, Tool]]) -> list[Tool]:
        tools = [f.tool for f in self._functions if f.agents is None or agent.name in f.agents]
        for server, name in _grants(agent):
            if name != "*" and name not in offered[server]:
                fix = suggestion(name, offered[server]) or f" It has: {listed(offered[server], 30)}."
                raise UsageError(f'The MCP server {server} has no tool "{name}".{fix}')
            tools += [tool for own_name, tool in offered[server].items() if name in ("*", own_name)]
        if len(tools) + len(agent.commands) > _MOST_TOOLS:
            raise UsageError(f'The agent "{agent.name}" has over {_MOST_TOOLS} commands. Grant fewer, by their names.')
        return tools


def _grants(agent: AgentSettings) -> Iterator[Sequence[str]]:
    return (command.split(".", 1) for command in agent.commands if "." in command)


def _expanded(server: Server) -> Server:
    def expand(text: str) -> str:
        return VARIABLE.sub(lambda match: os.environ[match[1]], text)

    if unset := [name for name in server.variables if name not in os.environ]:
        raise UsageError(f"The MCP server {server.name} needs {listed(unset)}, which is not set. Set it.")
    env, headers = ({name: expand(value) for name, value in pairs.items()} for pairs in (server.env, server.headers))
    return replace(server, command=tuple(map(expand, server.command)), url=expand(server.url), env=env, headers=headers)


async def _start(server: Server, stack: AsyncExitStack, repository: Path) -> dict[str, Tool]:
    from autodev.tools.mcp.commands import commands_for
    from autodev.tools.mcp.connection import Connection

    stack.push_async_callback((connection := Connection(server, repository)).close)
    try:
        return commands_for(server.name, await connection.tools(), connection)
    except ToolError as error:
        raise AutoDevError(f"{error}\nCheck its entry under `mcp` in the rules.") from None
