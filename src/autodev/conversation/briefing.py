"""What an agent is told at the start, and when its run is resumed."""

import posixpath
from collections.abc import Sequence
from contextlib import suppress

from autodev.config.rules import prompt
from autodev.conversation.parser import Parser
from autodev.conversation.text_parser import TextParser
from autodev.core.errors import ToolError
from autodev.core.events import Advice, Briefed
from autodev.core.text import listed, well_formed
from autodev.tools import views
from autodev.tools.tool import Workbench

_INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md")
_FILES_LISTED = 30


async def brief(agent: str, objective: str, parser: Parser, bench: Workbench, files: Sequence[str]) -> Briefed:
    sandbox = bench.sandbox
    task = [f"Objective: {objective}"]
    if isinstance(parser, TextParser):
        system = prompt("text", commands=parser.manual())
        example = tuple(prompt("text_example").split("\n---\n"))
        nearby = [posixpath.relpath(f"{sandbox.root}/{path}", sandbox.folder) for path in files]
        shallow_first = sorted(nearby, key=lambda path: (path.startswith("."), path.count("/"), path))
        task.append(f"Files: {listed(shallow_first, _FILES_LISTED)}")
    else:
        system, example = prompt("native", tmp=sandbox.tmp), ()
        start = "" if sandbox.folder == sandbox.root else f" Commands start in {sandbox.folder}."
        task.append(f"\nThe repository is at {sandbox.root}.{start}")
        task += _checks(bench)
    task += await _instructions(bench)
    return Briefed(agent, well_formed(system), parser.specs, example, well_formed("\n".join(task)))


def brief_again(agent: str, bench: Workbench, work_was_lost: bool) -> Advice:
    sandbox = bench.sandbox
    lines = [prompt("resumed", root=sandbox.root, folder=sandbox.folder, tmp=sandbox.tmp)]
    if work_was_lost:
        lines.append("The files are as they were before your last commands. If those changed any, do that again.")
    return Advice(agent, well_formed("\n".join([*lines, *_checks(bench)])))


def _checks(bench: Workbench) -> list[str]:
    return [f"The patch will be checked with: {check.command}" for check in bench.verifier.checks()]


async def _instructions(bench: Workbench) -> list[str]:
    """Read through the sandbox, so that a link in the repository cannot bring in a file of the user's."""
    found = []
    for folder in dict.fromkeys((bench.sandbox.root, bench.sandbox.folder)):
        for name in _INSTRUCTION_FILES:
            with suppress(ToolError, OSError):
                raw = await bench.documents.read(await bench.documents.locate(f"{folder}/{name}"))
                text = views.show(raw, 2 * bench.output_bytes, numbered=False)
                found.append(f"\nThe project's own instructions, from {name}:\n{text}")
                break
    return found
