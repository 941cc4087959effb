"""`build` and `run`, and finding the project that a command is meant for."""

import posixpath
import shlex
from collections.abc import Callable, Iterator
from typing import NamedTuple

from autodev.core.errors import ToolError
from autodev.core.threads import in_thread
from autodev.tools.arguments import Args, Words, split_args
from autodev.tools.results import execute, outcome_of
from autodev.tools.tool import Outcome, Workbench, tool
from autodev.verify.overrides import filled, takes
from autodev.verify.projects.detection import KINDS, projects_at
from autodev.verify.projects.project import Project, argument
from autodev.verify.projects.python import Python

_RUN_SECONDS = 120


class Subject(NamedTuple):
    """A file or a folder of the repository."""

    path: str  # from the repository's root
    nearby: str  # from the starting folder, and quoted
    projects: list[Project]
    folder: str

    def commands(self, ask: Callable[[Project, str], str | list[str] | None]) -> Iterator[str]:
        for project in self.projects:
            found = ask(project, project.own(self.path)) or []
            for command in [found] if isinstance(found, str) else found:
                yield project.started_in(self.folder, command)


async def find_subject(bench: Workbench, path: str) -> Subject:
    place = await bench.documents.locate(path)
    if place.kind == "missing":
        raise ToolError(f"{path} does not exist. Check the path.")
    files = await in_thread(bench.verifier.files, await bench.snapshot())
    nearby = argument(posixpath.relpath(place.real_path, bench.sandbox.folder))
    inside = posixpath.relpath(place.real_path, bench.sandbox.root)
    return Subject(inside, nearby, projects_at(files, inside), bench.workspace.folder)


def nothing_found(command: str, what: str) -> ToolError:
    return ToolError(f"AutoDev found no way to {what}. The user can give one as commands.{command} in autodev.yaml.")


@tool()
async def build(bench: Workbench) -> Outcome:
    """Build the project."""
    if override := bench.verifier.overrides.get("build"):
        return (await execute(bench, filled(override)))[1]
    subject = await find_subject(bench, ".")
    # Python seldom has much to build, so a Makefile or another language beside it comes first.
    subject.projects.sort(key=lambda project: isinstance(project, Python))
    if not (command := next(subject.commands(lambda project, _: project.build()), None)):
        raise nothing_found("build", "build this project")
    return (await execute(bench, command))[1]


@tool(rest="args")
async def run(bench: Workbench, path: Words, args: Args = "") -> Outcome:
    """Run a source file or a program."""
    subject, quoted = await find_subject(bench, path), shlex.join(split_args(args))
    if override := bench.verifier.overrides.get("run"):
        template = override if takes(override, "path") or takes(override, "args") else f"{override} {{path}} {{args}}"
        command = filled(template, path=subject.nearby, args=quoted)
    else:
        command = f"{_starter(subject)} {quoted}"
    result = await bench.sandbox.execute(command, _RUN_SECONDS)
    status = f"was stopped after {_RUN_SECONDS} seconds" if result.exit_code is None else f"exits {result.exit_code}"
    return await outcome_of(bench, f"{path} {status}.", result.output, result.exit_code != 0, verbatim=True)


def _starter(subject: Subject) -> str:
    """A source file needs no project around it."""
    loose = [kind(subject.projects[0].files, subject.folder) for kind in KINDS]
    fitting = [project for project in (*subject.projects, *loose) if subject.path.endswith(project.suffixes)]
    if not fitting:
        return f"bash {subject.nearby}" if subject.path.endswith((".sh", ".bash")) else f"./{subject.nearby}"
    if command := next(subject._replace(projects=fitting).commands(lambda project, path: project.run(path)), None):
        return command
    raise nothing_found("run", f"run {subject.path}")
