"""What an agent is told at the start, and when its run is resumed."""

import posixpath
from collections.abc import Iterator
from contextlib import suppress

from autodev.config.loading import load_prompt
from autodev.conversation.agent import Agent
from autodev.conversation.parsers.text import TextParser
from autodev.core.errors import ToolError
from autodev.core.events import PromptSet, SystemReminder
from autodev.core.settings import AgentSettings, Settings
from autodev.core.text import join_limited, pluralize, replace_surrogates
from autodev.tools import text_edits
from autodev.tools.base import ToolContext
from autodev.workspace.permissions import Permissions

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_FILES_LISTED = 30
_TEXT_APPROACH = "Read the code, fix it, test it, then {}. Do not change the tests."


async def brief(agent: Agent, rules: AgentSettings, settings: Settings, objective: str) -> PromptSet:
    bench, sandbox = agent.bench, agent.bench.sandbox
    as_text = isinstance(agent.parser, TextParser)
    approach = _TEXT_APPROACH.format(_last_command(rules) or "say so") if as_text else load_prompt("approach")
    role = "\n".join([rules.persona or approach, *_team(rules, settings), *_restrictions(rules)])
    ending = " ".join(_ending(rules, len(settings.agents) == 1, as_text))
    task = [f"Objective: {objective}"]
    if isinstance(agent.parser, TextParser):
        system = load_prompt("text", commands=agent.parser.manual(), role=role, ending=ending)
        nearby = [posixpath.relpath(f"{sandbox.root}/{path}", sandbox.folder) for path in bench.workspace.files]
        shallow_first = sorted(nearby, key=lambda path: (path.startswith("."), path.count("/"), path))
        task.append(f"Files: {join_limited(shallow_first, _FILES_LISTED)}")
    else:
        system = load_prompt("native", role=role, tmp=sandbox.tmp, ending=ending, network=_network(settings))
    if not as_text or "str_replace_editor" in rules.commands:
        start = "" if sandbox.folder == sandbox.root else f" Commands start in {sandbox.folder}."
        task += [f"\nThe repository is at {sandbox.root}.{start}", *await _checks(bench)]
        if settings.setup:
            again = "If you change a manifest, that runs again before the checks."
            task.append(f"Dependencies come from `{'; '.join(settings.setup)}`. {again}")
    task += await _instructions(bench)
    example = tuple(_example(rules, settings.goal == "tests")) if as_text else ()
    return PromptSet(
        agent.name, replace_surrogates(system), agent.parser.specs, example, replace_surrogates("\n".join(task))
    )


async def brief_again(agent: Agent, settings: Settings, work_was_lost: bool) -> SystemReminder:
    sandbox = agent.bench.sandbox
    lines = [load_prompt("resumed", root=sandbox.root, folder=sandbox.folder, tmp=sandbox.tmp)]
    lines += [_network(settings)] * bool(settings.hosts)
    if work_was_lost:
        lines.append("The files are as they were before the last commands. If those changed any, do that again.")
    return SystemReminder(agent.name, replace_surrogates("\n".join([*lines, *await _checks(agent.bench)])))


def _network(settings: Settings) -> str:
    if settings.hosts:
        return f"The network reaches only {join_limited(settings.hosts, 30)}, through the proxy in $https_proxy."
    return "There is no network."


def _team(rules: AgentSettings, settings: Settings) -> Iterator[str]:
    if others := [agent.name for agent in settings.agents if agent is not rules]:
        yield (
            f"Your name is {rules.name}. You take turns with {join_limited(others, 100)}, on the same files. "
            "You see each other's steps, with the name in brackets."
        )
        if settings.scheduler.kind == "round-robin":
            yield f"A turn ends after {pluralize(settings.scheduler.operations, 'command')}."


def _restrictions(rules: AgentSettings) -> Iterator[str]:
    permissions = Permissions(rules.write, rules.git)
    if rules.write is not None:
        yield permissions.about_files
    if (denied := permissions.git_denied) and "bash" in rules.commands:
        yield f"You may not use git {join_limited(denied)}."


def _ending(rules: AgentSettings, is_alone: bool, as_text: bool) -> Iterator[str]:
    last = _last_command(rules)
    if not (as_text and last):  # the text protocol's manual and example show it
        plain = f"reply with a short summary and no {'command' if as_text else 'tool call'}"
        yield f"When you are done, {f'call {last} with a short summary' if last else plain}."
    if is_alone or "stop" in rules.commands:
        yield from () if as_text else ["The patch is then checked on a clean copy."]
        yield 'If the work cannot be done, start your summary with "Cannot go on:", and say why.'


def _last_command(rules: AgentSettings) -> str | None:
    return next((name for name in ("stop", "handoff") if name in rules.commands), None)


def _example(rules: AgentSettings, writes_tests: bool) -> Iterator[str]:
    """A short conversation, with only the commands that the agent has."""
    suitable = ("cat",) if rules.is_read_only else ("write", "bash", "cat")
    if not (main := next((name for name in suitable if name in rules.commands), None)):
        return  # one that goes straight to its end would teach just that
    task, *turns = load_prompt("example_tests" if writes_tests else f"example_{main}").split("\n---\n")
    yield task
    steps = list(zip(turns[::2], turns[1::2], strict=True))
    if "test" not in rules.commands and main == "write":
        steps = steps[:2]  # the rest answers a failing test
    for reply, result in steps:
        if any(line.partition(" ")[0] in rules.commands for line in reply.split("\n")):
            yield from (reply, result)
    yield {"stop": "stop", "handoff": "handoff greet is right now."}.get(_last_command(rules) or "", "It is done.")


async def _checks(bench: ToolContext) -> list[str]:
    checks = await bench.verifier.checks(bench.workspace.base)
    return [f"The patch will be checked with: {check.command}" for check in checks]


async def _instructions(bench: ToolContext) -> list[str]:
    """Read through the sandbox, so that a link in the repository cannot bring in a file of the user's."""
    found = []
    for folder in dict.fromkeys((bench.sandbox.root, bench.sandbox.folder)):
        for name in _INSTRUCTION_FILES:
            with suppress(ToolError, OSError):
                raw = await bench.documents.read(await bench.documents.locate(f"{folder}/{name}"))
                text = text_edits.show(raw, 2 * bench.output_bytes, numbered=False)
                found.append(f"\nThe project's own instructions, from {name}:\n{text}")
                break
    return found
