"""Deciding which external tools each agent has: those of MCP servers, and the user's Python functions."""

import os
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path

from autodev.core.errors import AutoDevError, ToolError, UsageError, require_extra
from autodev.core.settings import VARIABLE, AgentSettings, Server, Settings
from autodev.core.text import join_limited, suggestion
from autodev.runs.request import RunRequest
from autodev.tools.base import ToolDefinition

_MAX_TOOLS = 128  # in one request, for OpenAI


class ExternalTools:
    """The external tools of a run. Making this raises any error that can be found without starting a server."""

    def __init__(self, settings: Settings, request: RunRequest) -> None:
        self._agents = settings.agents
        self._custom_tools = request.custom_tools
        from_rules = {server.name: server for server in settings.servers}
        known = {server.name: server for server in request.servers} | from_rules
        agent_by_server = {server: agent.name for agent in settings.agents for server, _ in _mcp_grants(agent)}

        for name, agent in agent_by_server.items():
            if name not in known:
                advice = suggestion(name, known) or " Declare it under `mcp` in the rules."
                raise UsageError(f'The agent "{agent}" is granted tools of the unknown MCP server "{name}".{advice}')
            require_extra("mcp", f"The MCP server {name}", "mcp")
        # An editor's servers come with their values filled in.
        self._servers = [
            _expand_variables(known[name]) if name in from_rules else known[name] for name in agent_by_server
        ]
        self.notices = [
            f"No agent has the tools of the MCP server {name}. To grant them, add {name}.* to an agent's commands."
            for name in known
            if name not in agent_by_server
        ]

        agent_names = [agent.name for agent in settings.agents]
        unknown = {name for custom in self._custom_tools for name in custom.agents or ()} - set(agent_names)
        if unknown:
            raise UsageError(
                f"A tool is for {join_limited(sorted(unknown))}, but the agents are: {join_limited(agent_names)}."
            )

    async def open(self, stack: AsyncExitStack, repository: Path) -> dict[str, list[ToolDefinition]]:
        """Start the servers, which end with `stack`. Return each agent's tools, by its name."""
        by_server = {server.name: await _start_server(server, stack, repository) for server in self._servers}
        return {agent.name: self._tools_of(agent, by_server) for agent in self._agents}

    def _tools_of(self, agent: AgentSettings, by_server: dict[str, dict[str, ToolDefinition]]) -> list[ToolDefinition]:
        tools = [custom.tool for custom in self._custom_tools if custom.agents is None or agent.name in custom.agents]
        for server, name in _mcp_grants(agent):
            available = by_server[server]
            if name == "*":
                tools += available.values()
            elif name in available:
                tools.append(available[name])
            else:
                advice = suggestion(name, available) or f" It has: {join_limited(available, 30)}."
                raise UsageError(f'The MCP server {server} has no tool "{name}".{advice}')
        if len(tools) + len(agent.commands) > _MAX_TOOLS:
            raise UsageError(f'The agent "{agent.name}" has over {_MAX_TOOLS} commands. Grant fewer, by their names.')
        return tools


def _mcp_grants(agent: AgentSettings) -> list[list[str]]:
    """Return the server and the tool of each of the agent's commands of the form SERVER.TOOL."""
    return [command.split(".", 1) for command in agent.commands if "." in command]


def _expand_variables(server: Server) -> Server:
    """Fill in each ${NAME} from the user's environment."""

    def expand(text: str) -> str:
        return VARIABLE.sub(lambda match: os.environ[match[1]], text)

    if unset := [name for name in server.variables if name not in os.environ]:
        raise UsageError(f"The MCP server {server.name} needs {join_limited(unset)}, which is not set. Set it.")
    return replace(
        server,
        command=tuple(map(expand, server.command)),
        url=expand(server.url),
        env={name: expand(value) for name, value in server.env.items()},
        headers={name: expand(value) for name, value in server.headers.items()},
    )


async def _start_server(server: Server, stack: AsyncExitStack, repository: Path) -> dict[str, ToolDefinition]:
    from autodev.tools.mcp import McpConnection, commands_for  # needs the optional `mcp` extra

    connection = McpConnection(server, repository)
    stack.push_async_callback(connection.close)
    try:
        return commands_for(server.name, await connection.tools(), connection)
    except ToolError as error:
        raise AutoDevError(f"{error}\nCheck its entry under `mcp` in the rules.") from None
