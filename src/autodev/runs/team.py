"""Setting each agent to work: its copy, its commands, and its briefing."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from autodev.config.prompting import prompt
from autodev.conversation.agent import Agent
from autodev.conversation.briefing import brief, brief_again
from autodev.conversation.caller import Caller
from autodev.conversation.executor import Executor
from autodev.conversation.loose_ends import has_unsaved_work
from autodev.conversation.offer import Offer
from autodev.conversation.parser import NativeParser
from autodev.conversation.steering import Steering
from autodev.conversation.summarizer import Summarizer
from autodev.conversation.text_parser import TextParser
from autodev.core.events import Advice, Briefed, Event, Resumed, RunStarted
from autodev.core.settings import READING_GIT, AgentSettings, Settings
from autodev.models.providers import provider_of
from autodev.retrieval.retriever import Retriever
from autodev.runs.callers import SUMMARIZER
from autodev.runs.outside import Host
from autodev.tools.documents import Documents
from autodev.tools.problems import Problems
from autodev.tools.tool import Tool, Workbench
from autodev.verify.verifier import Verifier
from autodev.workspace.permissions import Permissions
from autodev.workspace.workspace import Workspace

_OUTPUT_BYTES = 16_000


def output_bytes(caller: Caller) -> int:
    """One result may fill about an eighth of a small model's context."""
    return min(_OUTPUT_BYTES, (caller.profile.context_tokens or 2 * _OUTPUT_BYTES) // 2)


@dataclass(frozen=True)
class Team:
    host: Host
    workspace: Workspace
    verifier: Verifier
    retriever: Retriever
    callers: Mapping[str, Caller]
    outside_tools: Mapping[str, Sequence[Tool]]
    steering: Steering

    async def gather(self, stack: AsyncExitStack) -> list[Agent]:
        """Their sandboxes end with `stack`."""
        work_was_lost, everyone = has_unsaved_work(self.host.log.events), self.host.record.settings.agents
        summarizer = Summarizer(self.callers[SUMMARIZER]) if SUMMARIZER in self.callers else None
        agents = [await self._agent(stack, rules, summarizer) for rules in everyone]
        for agent, rules in zip(agents, everyone, strict=True):
            await self._brief(agent, rules, work_was_lost)
            if self.steering.planning:
                self.host.log.append(Advice(agent.name, prompt("plan")))
        return agents

    async def _agent(self, stack: AsyncExitStack, rules: AgentSettings, summarizer: Summarizer | None) -> Agent:
        team, log, caller = self.host.team, self.host.log, self.callers[rules.name]
        offer = Offer(rules.commands, rules.git, self.outside_tools[rules.name])
        # The offer and the briefing stay as they are, so that the work goes on from the history that made the plan.
        permissions = Permissions((), READING_GIT) if self.steering.planning else Permissions(rules.write, rules.git)
        side = None
        if permissions.are_restricted and not all(tool.reads_only for tool in offer.tools.values()):
            side = await stack.enter_async_context(self.workspace.open_side(team, permissions))
        sandbox = (side or team).sandbox
        settings = self.host.record.settings
        protocol = rules.protocol or provider_of(settings.model_of(rules).model).protocol
        bench = Workbench(
            sandbox=sandbox,
            shell=sandbox.shell(),
            documents=Documents(sandbox, permissions),
            problems=Problems(sandbox),
            verifier=self.verifier,
            snapshot=team.snapshot,
            output_bytes=output_bytes(caller),
            permissions=permissions,
            speaks_text=protocol == "text",
            workspace=self.workspace,
            retriever=self.retriever,
            outside=self.host,
        )
        objective, is_alone = self.host.record.started.objective, len(settings.agents) == 1
        parser = TextParser(offer, objective) if protocol == "text" else NativeParser(offer, is_alone)
        executor = Executor(rules.name, bench, side, summarizer, self.steering, log)
        return Agent(rules.name, caller, parser, executor, log)

    async def _brief(self, agent: Agent, rules: AgentSettings, work_was_lost: bool) -> None:
        log, record = self.host.log, self.host.record
        briefing = await brief(agent, rules, record.settings, record.started.objective)
        if not log.steps:
            log.append(briefing)
            return
        if _roles_when_briefed(log.events, agent.name) != _roles(record.settings, briefing):
            # The history may hold calls of commands that the agent no longer has.
            await agent.compactor.compact(unsendable=True)
            log.append(briefing)
        log.append(await brief_again(agent, record.settings, work_was_lost))


def _roles_when_briefed(log: Sequence[Event], agent: str) -> object:
    roles = None
    for event in log:
        if isinstance(event, RunStarted | Resumed):
            settings = event.settings
        elif isinstance(event, Briefed) and event.agent == agent:
            roles = _roles(settings, event)
    return roles


def _roles(settings: Settings, briefing: Briefed) -> object:
    """All that a briefing rests on, apart from the paths of one sandbox."""
    tools = [tool.name for tool in briefing.tools]
    return tools, [(a.name, a.persona, a.commands, a.git, a.write) for a in settings.agents]
