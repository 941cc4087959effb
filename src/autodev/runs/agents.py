"""Opening the models of a run: one for each agent, so that each keeps its own cache, and one for the summarizer.

Setting each agent to work: its copy, its commands, and its briefing.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, replace

from autodev.config.loading import load_prompt
from autodev.conversation.agent import Agent
from autodev.conversation.controls import UserControls
from autodev.conversation.executor import Executor
from autodev.conversation.limits import Limits, require_price
from autodev.conversation.loose_ends import has_unsaved_work
from autodev.conversation.model_client import ModelClient
from autodev.conversation.parsers.native import NativeParser
from autodev.conversation.parsers.text import TextParser
from autodev.conversation.prompts import brief, brief_again
from autodev.conversation.summarizer import Summarizer
from autodev.conversation.toolset import Toolset
from autodev.core.concurrency import run_in_thread
from autodev.core.events import Event, PromptSet, Resumed, RunStarted, SystemReminder
from autodev.core.log import Log
from autodev.core.settings import READING_GIT, AgentSettings, ModelChoice, Settings
from autodev.models.catalog import ModelInfo, describe_model
from autodev.models.errors import RetryPolicy
from autodev.models.protocol import Model, ModelSettings, OnText
from autodev.models.providers import import_opener, provider_of
from autodev.retrieval.retriever import Retriever
from autodev.runs.host import RunHostServices
from autodev.tools.base import ToolContext, ToolDefinition
from autodev.tools.diagnostics import EditDiagnostics
from autodev.tools.file_access import FileAccess
from autodev.verification.verifier import Verifier
from autodev.workspace.permissions import Permissions
from autodev.workspace.workspace import Workspace

SUMMARIZER = "(summarizer)"  # no agent can have this name
_SUMMARIZER_RETRIES = 2
_OUTPUT_BYTES = 16_000


@dataclass(frozen=True)
class ModelHandle:
    name: str
    model: Model
    profile: ModelInfo
    policy: RetryPolicy

    def caller(self, agent: str, limits: Limits, log: Log, on_text: OnText) -> ModelClient:
        return ModelClient(agent, self.model, self.profile, self.policy, limits, log, on_text)


async def open_models(
    stack: AsyncExitStack, settings: Settings, run_id: str, report: Callable[[str], None], attempt: int
) -> dict[str, ModelHandle]:
    """By the name of whoever calls each."""
    policy = RetryPolicy.from_environment()
    wanted: dict[str, ModelChoice] = {agent.name: settings.model_of(agent) for agent in settings.agents}
    if settings.summarizer:
        wanted[SUMMARIZER] = settings.model_of(settings.summarizer)
    opened = {}
    for number, (user, choice) in enumerate(wanted.items()):
        require_price(settings, choice.model, profile := await run_in_thread(describe_model, choice))
        opener, name = await run_in_thread(import_opener, choice.model), choice.model.partition(":")[2]
        cache_key = f"{run_id}-{number}" if number else run_id
        chosen = ModelSettings(
            name,
            choice.base_url,
            choice.effort,
            profile.context_tokens,
            policy.idle_seconds,
            cache_key,
            report,
            attempt,
        )
        retries = min(policy.retries, _SUMMARIZER_RETRIES) if user == SUMMARIZER else policy.retries
        model = await stack.enter_async_context(opener(chosen))
        opened[user] = ModelHandle(choice.model, model, profile, replace(policy, retries=retries))
    return opened


def output_bytes(caller: ModelClient) -> int:
    """One result may fill about an eighth of a small model's context."""
    return min(_OUTPUT_BYTES, (caller.profile.context_tokens or 2 * _OUTPUT_BYTES) // 2)


@dataclass(frozen=True)
class Team:
    host: RunHostServices
    workspace: Workspace
    verifier: Verifier
    retriever: Retriever
    callers: Mapping[str, ModelClient]
    outside_tools: Mapping[str, Sequence[ToolDefinition]]
    steering: UserControls

    async def gather(self, stack: AsyncExitStack) -> list[Agent]:
        """Their sandboxes end with `stack`."""
        work_was_lost, everyone = has_unsaved_work(self.host.log.events), self.host.record.settings.agents
        summarizer = Summarizer(self.callers[SUMMARIZER]) if SUMMARIZER in self.callers else None
        agents = [await self._agent(stack, rules, summarizer) for rules in everyone]
        for agent, rules in zip(agents, everyone, strict=True):
            await self._brief(agent, rules, work_was_lost)
            if self.steering.planning:
                self.host.log.append(SystemReminder(agent.name, load_prompt("plan")))
        return agents

    async def _agent(self, stack: AsyncExitStack, rules: AgentSettings, summarizer: Summarizer | None) -> Agent:
        team, log, caller = self.host.team, self.host.log, self.callers[rules.name]
        offer = Toolset(rules.commands, rules.git, self.outside_tools[rules.name])
        # The offer and the briefing stay as they are, so that the work goes on from the history that made the plan.
        permissions = Permissions((), READING_GIT) if self.steering.planning else Permissions(rules.write, rules.git)
        side = None
        if permissions.are_restricted and not all(tool.reads_only for tool in offer.tools.values()):
            side = await stack.enter_async_context(self.workspace.open_restricted(team, permissions))
        sandbox = (side or team).sandbox
        settings = self.host.record.settings
        protocol = rules.protocol or provider_of(settings.model_of(rules).model).protocol
        bench = ToolContext(
            sandbox=sandbox,
            shell=sandbox.shell(),
            documents=FileAccess(sandbox, permissions),
            problems=EditDiagnostics(sandbox),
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
        elif isinstance(event, PromptSet) and event.agent == agent:
            roles = _roles(settings, event)
    return roles


def _roles(settings: Settings, briefing: PromptSet) -> object:
    """All that a briefing rests on, apart from the paths of one sandbox."""
    tools = [tool.name for tool in briefing.tools]
    return tools, [(a.name, a.persona, a.commands, a.git, a.write) for a in settings.agents]
