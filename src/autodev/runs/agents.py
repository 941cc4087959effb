"""Building a run's agents: each one's sandbox, tools, parser and prompt."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial

from autodev.config.loading import load_prompt
from autodev.conversation.agent import Agent
from autodev.conversation.compaction import Compactor
from autodev.conversation.context import Context
from autodev.conversation.controls import UserControls
from autodev.conversation.executor import Executor
from autodev.conversation.model_client import ModelClient
from autodev.conversation.parsers.native import NativeParser
from autodev.conversation.parsers.text import TextParser
from autodev.conversation.prompts import PromptWriter
from autodev.conversation.stuck import StuckDetector
from autodev.conversation.summarizer import Summarizer
from autodev.conversation.toolset import Toolset
from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.events import Event, Notice, PromptSet, Resumed, RunStarted, SystemReminder
from autodev.core.log import Log
from autodev.core.messages import CHARACTERS_PER_TOKEN
from autodev.core.settings import READING_GIT, AgentSettings, Settings
from autodev.models.catalog import edits_with_patches
from autodev.retrieval.retriever import Retriever
from autodev.runs.external_tools import ExternalTools
from autodev.runs.host import AskUser, RunHostServices
from autodev.runs.models import SUMMARIZER, uses_text_commands
from autodev.runs.recorder import WorkRecorder
from autodev.sandbox.protocol import Sandbox
from autodev.store.record import RunRecord
from autodev.tools.apply_patch import apply_patch
from autodev.tools.base import OutputStyle, ProjectCommands, ToolContext, ToolDefinition
from autodev.tools.diagnostics import EditDiagnostics
from autodev.tools.file_access import FileAccess
from autodev.tools.shell_edits import ShellEdits
from autodev.verification.checks import CommandOverrides
from autodev.verification.verifier import Verifier
from autodev.workspace.permissions import Permissions
from autodev.workspace.skills import Skill
from autodev.workspace.workspace import Workspace

_MAX_OUTPUT_BYTES = 16_000
_UNNUMBERED_LINES = 30


@dataclass(frozen=True)
class ActiveRun:
    """The parts of a live run that all of its agents share."""

    record: RunRecord
    log: Log
    workspace: Workspace
    recorder: WorkRecorder
    verifier: Verifier
    retriever: Retriever
    clients: Mapping[str, ModelClient]  # by agent, and under `SUMMARIZER`
    controls: UserControls
    ask_user: AskUser
    min_output_bytes: int  # the longest result that fits in every agent's context
    offers_users_skills: bool


def output_bytes(client: ModelClient) -> int:
    """Return how long one result may be: about an eighth of the context, for a small model."""
    if not client.info.context_tokens:
        return _MAX_OUTPUT_BYTES
    return min(_MAX_OUTPUT_BYTES, client.info.context_tokens * CHARACTERS_PER_TOKEN // 8)


@asynccontextmanager
async def build_agents(run: ActiveRun, external_tools: ExternalTools) -> AsyncIterator[list[Agent]]:
    """Open the sandboxes and the MCP servers, and yield the agents with their prompts in the log."""
    async with AsyncExitStack() as stack:
        stack.callback(run.retriever.close)
        skills = await run_in_thread(run.workspace.add_skills, run.offers_users_skills)
        if run.log.steps == 0:
            for text in skills.notices:
                run.log.append(Notice(text))
        sandbox = await stack.enter_async_context(run.workspace.open())
        team_copy = run.workspace.as_mounted(sandbox, run.recorder.snapshot)
        host = RunHostServices(run.record, run.log, team_copy, run.ask_user)
        stack.push_async_callback(lambda: shielded(host.save_commits_at_end()))
        tools_by_agent = await external_tools.open(stack, run.workspace.repository)

        # This is read before an agent is built, as making a restricted copy takes a snapshot.
        work_was_lost = run.record.has_unsaved_work
        summarizer = Summarizer(run.clients[SUMMARIZER]) if SUMMARIZER in run.clients else None
        team = run.record.settings.agents
        agents = [await _build_agent(stack, run, host, each, tools_by_agent[each.name], summarizer) for each in team]
        for agent, settings in zip(agents, team, strict=True):
            await _log_prompt(run, agent, settings, skills.offered, work_was_lost)
        yield agents


async def _build_agent(
    stack: AsyncExitStack,
    run: ActiveRun,
    host: RunHostServices,
    agent: AgentSettings,
    external_tools: Sequence[ToolDefinition],
    summarizer: Summarizer | None,
) -> Agent:
    settings = run.record.settings
    client = run.clients[agent.name]
    uses_text = uses_text_commands(settings, agent)
    commands = agent.commands
    if not uses_text and _gets_apply_patch(run, agent):
        commands = (*commands, apply_patch.name)
    toolset = Toolset(commands, agent.git, external_tools)
    parser = TextParser(toolset) if uses_text else NativeParser(toolset, is_alone=len(settings.agents) == 1)

    # Planning changes only the permissions. So the work can go on from the very history that made the plan.
    permissions = Permissions((), READING_GIT) if run.controls.planning else Permissions(agent.write, agent.git)
    restricted_copy = None
    if permissions.are_restricted and not all(tool.reads_only for tool in toolset.tools.values()):
        restricted_copy = await stack.enter_async_context(run.workspace.open_restricted(host.team_copy, permissions))
    sandbox = (restricted_copy or host.team_copy).sandbox

    ctx = _tool_context(run, host, sandbox, permissions, _output_style(client, uses_text, permissions))
    diagnostics = EditDiagnostics(sandbox, partial(run.verifier.files, run.workspace.base))
    copy = restricted_copy.path if restricted_copy else run.workspace.copy.path
    shell_edits = ShellEdits(copy, sandbox.root, run.workspace.copy.files, ctx.files, run.workspace.trees)
    run.log.follow(shell_edits.read)
    context = Context(agent.name, client.info.sees_images, ctx.output.max_bytes)
    run.log.follow(context.read)
    return Agent(
        name=agent.name,
        client=client,
        context=context,
        compactor=Compactor(context, client, run.verifier, run.recorder.snapshot, run.log),
        stuck_detector=StuckDetector(agent.name, run.log),
        parser=parser,
        executor=Executor(
            agent.name, ctx, restricted_copy, diagnostics, shell_edits, summarizer, run.controls, run.log
        ),
        log=run.log,
    )


def _gets_apply_patch(run: ActiveRun, agent: AgentSettings) -> bool:
    """Whether an agent has `apply_patch` beside the editor. Rules that list other commands are taken as they are."""
    settings = run.record.settings
    has_default_commands = settings.preset is not None or agent.commands == AgentSettings.commands
    if not has_default_commands or "str_replace_editor" not in agent.commands:
        return False
    prompts = [event for event in run.log.events if isinstance(event, PromptSet) and event.agent == agent.name]
    if prompts and run.log.steps:
        # A resumed run keeps its tools, as a change would cost it its history.
        return any(tool.name == apply_patch.name for tool in prompts[-1].tools)
    return edits_with_patches(settings.model_of(agent).model)


def _output_style(client: ModelClient, uses_text: bool, permissions: Permissions) -> OutputStyle:
    if not uses_text:
        return OutputStyle(output_bytes(client))
    # Text commands are for small models. Those copy line numbers into what they write, and stop at a failing test.
    advice = "" if permissions.write == () else "\nSay what is wrong, and write a fix."
    return OutputStyle(output_bytes(client), unnumbered_lines=_UNNUMBERED_LINES, after_failed_tests=advice)


def _tool_context(
    run: ActiveRun, host: RunHostServices, sandbox: Sandbox, permissions: Permissions, output: OutputStyle
) -> ToolContext:
    settings = run.record.settings
    project = ProjectCommands(
        files=run.verifier.files,
        checks=run.verifier.checks,
        overrides=CommandOverrides(settings.commands),
        timeout=settings.check_timeout,
        folder=run.workspace.folder,
    )
    return ToolContext(
        sandbox=sandbox,
        shell=sandbox.shell(),
        files=FileAccess(sandbox, permissions),
        permissions=permissions,
        project=project,
        retriever=run.retriever,
        host=host,
        output=output,
        snapshot=run.recorder.snapshot,
        diff=run.workspace.readable_patch,
    )


async def _log_prompt(
    run: ActiveRun, agent: Agent, agent_settings: AgentSettings, skills: Sequence[Skill], work_was_lost: bool
) -> None:
    """Give a new run's agent its prompt. On a resume, remind it, and replace its prompt only if its role changed."""
    settings = run.record.settings
    checks = [check.command for check in await run.verifier.checks(run.workspace.base)]
    writer = PromptWriter(
        agent_settings, settings, agent.parser, agent.executor.ctx, run.workspace.copy.files, checks, skills
    )
    prompt = await writer.first_prompt(run.record.started.objective)
    obstacles = await run.verifier.obstacles(agent.executor.ctx.sandbox)
    if run.log.steps == 0:
        run.log.append(prompt)
    else:
        if _roles_at_last_prompt(run.log.events, agent.name) != _roles(settings, prompt):
            # The history may hold calls of commands that the agent no longer has.
            await agent.compactor.compact(history_is_refused=True)
            run.log.append(prompt)
        run.log.append(writer.reminder_on_resume(work_was_lost))
    if obstacles:
        advice = "That is not your doing, and you cannot fix it. Do the work, and mention it when you stop."
        run.log.append(SystemReminder(agent.name, "\n".join([*obstacles, advice])))
    if run.controls.planning:
        run.log.append(SystemReminder(agent.name, load_prompt("plan")))


def _roles_at_last_prompt(log: Sequence[Event], agent: str) -> object:
    """Return `_roles` as it was when the agent last got a prompt, or None if it never got one."""
    roles = None
    for event in log:
        if isinstance(event, RunStarted | Resumed):
            settings = event.settings
        elif isinstance(event, PromptSet) and event.agent == agent:
            roles = _roles(settings, event)
    return roles


def _roles(settings: Settings, prompt: PromptSet) -> object:
    """Return, for comparison, all that a prompt depends on apart from the paths of one sandbox."""
    tools = [tool.name for tool in prompt.tools]
    return tools, [(agent.name, agent.persona, agent.commands, agent.git, agent.write) for agent in settings.agents]
