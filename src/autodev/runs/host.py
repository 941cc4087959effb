"""What AutoDev does for the agents beyond the sandbox: asking the user, and taking their commits out.

Which tools from beyond AutoDev each agent has: those of MCP servers, and functions of the user's.
"""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, ConflictError, ToolError, UsageError, require_extra
from autodev.core.events import Committed, Notice, QuestionAnswered
from autodev.core.log import Log
from autodev.core.settings import VARIABLE, AgentSettings, Server, Settings
from autodev.core.text import join_limited, replace_surrogates, suggestion
from autodev.runs.request import RunRequest
from autodev.store.record import RunRecord
from autodev.tools.base import ToolDefinition
from autodev.workspace.git.client import GitError
from autodev.workspace.git.export import push
from autodev.workspace.restricted import MountedCopy

Ask = Callable[[str], Awaitable[str | None]]
_MOST_TOOLS = 128  # in one request, for OpenAI


@dataclass(frozen=True)
class RunHostServices:
    record: RunRecord
    log: Log
    team: MountedCopy
    ask_user: Ask

    async def ask(self, question: str) -> str | None:
        if answer := await self.ask_user(question):
            self.log.append(QuestionAnswered(question, answer := replace_surrogates(answer)))
        return answer

    def mask(self, text: str) -> str:
        return str(self.log.mask(text))

    async def push(self) -> str:
        record, trees = self.record, self.team.trees
        remote, branch, origin = record.settings.remote, f"autodev/{record.stored.id}", record.started.origin
        await self.team.snapshot()
        await self.keep_commits()
        try:
            commit = await run_in_thread(record.exported, record.head or self.team.start)
            if commit == origin.head:
                raise ToolError("There is nothing to push. Commit your work first.")
            await run_in_thread(push, record.repository, trees, commit, remote, branch)
        except ConflictError as error:
            raise ToolError(f"Nothing was pushed. {error}") from None
        except GitError as error:
            raise ToolError(
                f"Nothing was pushed to {remote}, and a push is never forced. {error.said[:2000]}"
            ) from None
        self.log.append(Notice(f"Pushed {commit[:12]} to the branch {branch} of {remote}."))
        return f"the branch {branch} of {remote}"

    async def keep_commits(self) -> None:
        head = (await self.team.commits()).head
        if head and head != (self.record.head or self.team.start):
            self.log.append(Committed(head))


class ExternalTools:
    def __init__(self, settings: Settings, options: RunRequest) -> None:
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
            raise UsageError(
                f"A tool is for {join_limited(sorted(strangers))}, but the agents are: {join_limited(names)}."
            )

    async def open(self, stack: AsyncExitStack, repository: Path) -> dict[str, list[ToolDefinition]]:
        """By agent. The servers end with `stack`."""
        offered = {server.name: await _start(server, stack, repository) for server in self._servers}
        return {agent.name: self._granted(agent, offered) for agent in self._agents}

    def _granted(self, agent: AgentSettings, offered: dict[str, dict[str, ToolDefinition]]) -> list[ToolDefinition]:
        tools = [f.tool for f in self._functions if f.agents is None or agent.name in f.agents]
        for server, name in _grants(agent):
            if name != "*" and name not in offered[server]:
                fix = suggestion(name, offered[server]) or f" It has: {join_limited(offered[server], 30)}."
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
        raise UsageError(f"The MCP server {server.name} needs {join_limited(unset)}, which is not set. Set it.")
    env, headers = ({name: expand(value) for name, value in pairs.items()} for pairs in (server.env, server.headers))
    return replace(server, command=tuple(map(expand, server.command)), url=expand(server.url), env=env, headers=headers)


async def _start(server: Server, stack: AsyncExitStack, repository: Path) -> dict[str, ToolDefinition]:
    from autodev.tools.mcp import McpConnection, commands_for

    stack.push_async_callback((connection := McpConnection(server, repository)).close)
    try:
        return commands_for(server.name, await connection.tools(), connection)
    except ToolError as error:
        raise AutoDevError(f"{error}\nCheck its entry under `mcp` in the rules.") from None
