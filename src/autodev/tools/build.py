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

    def in_its_language(self) -> "Subject":
        """A source file needs no project around it."""
        loose = [kind(self.projects[0].files, self.folder) for kind in KINDS]
        return self._replace(projects=[p for p in (*self.projects, *loose) if self.path.endswith(p.suffixes)])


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
    if override := bench.verifier.overrides.command("build"):
        return (await execute(bench, override))[1]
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
    command = (
        bench.verifier.overrides.command("run", path=subject.nearby, args=quoted) or f"{_starter(subject)} {quoted}"
    )
    result = await bench.sandbox.execute(command, _RUN_SECONDS)
    status = f"was stopped after {_RUN_SECONDS} seconds" if result.exit_code is None else f"exits {result.exit_code}"
    return await outcome_of(bench, f"{path} {status}.", result.output, result.exit_code != 0, verbatim=True)


def _starter(subject: Subject) -> str:
    if not (subject := subject.in_its_language()).projects:
        return f"bash {subject.nearby}" if subject.path.endswith((".sh", ".bash")) else f"./{subject.nearby}"
    if command := next(subject.commands(lambda project, path: project.run(path)), None):
        return command
    raise nothing_found("run", f"run {subject.path}")
