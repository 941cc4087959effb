"""`build` and `run`, and finding the project that a command is meant for.

`test`, `syntax` and `lint`.
"""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from shlex import quote
from typing import NamedTuple

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.languages.base import Project, Target, quote_argument
from autodev.languages.c import Make
from autodev.languages.python import Python, narrowing
from autodev.languages.registry import PROJECT_TYPES, SOURCE_SUFFIXES, projects_at
from autodev.retrieval.grammars import syntax_errors
from autodev.tools.base import Args, ToolContext, ToolOutput, Words, split_args, tool
from autodev.tools.output import execute, outcome_of, run_tests
from autodev.verification.checks import Check
from autodev.verification.feedback import format_test_counts

_RUN_SECONDS = 120


class ProjectPath(NamedTuple):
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

    def in_its_language(self) -> "ProjectPath":
        """A source file needs no project around it."""
        loose = [kind(self.projects[0].files, self.folder) for kind in PROJECT_TYPES]
        return self._replace(projects=[p for p in (*self.projects, *loose) if self.path.endswith(p.suffixes)])


async def find_subject(bench: ToolContext, path: str) -> ProjectPath:
    place = await bench.documents.locate(path)
    if place.kind == "missing":
        raise ToolError(f"{path} does not exist. Check the path.")
    files = await run_in_thread(bench.verifier.files, await bench.snapshot())
    nearby = quote_argument(posixpath.relpath(place.real_path, bench.sandbox.folder))
    inside = posixpath.relpath(place.real_path, bench.sandbox.root)
    return ProjectPath(inside, nearby, projects_at(files, inside), bench.workspace.folder)


def nothing_found(command: str, what: str) -> ToolError:
    return ToolError(f"AutoDev found no way to {what}. The user can give one as commands.{command} in autodev.yaml.")


@tool()
async def build(bench: ToolContext) -> ToolOutput:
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
async def run(bench: ToolContext, path: Words, args: Args = "") -> ToolOutput:
    """Run a source file or a program."""
    subject, quoted = await find_subject(bench, path), shlex.join(split_args(args))
    command = (
        bench.verifier.overrides.command("run", path=subject.nearby, args=quoted) or f"{_starter(subject)} {quoted}"
    )
    result = await bench.sandbox.execute(command, _RUN_SECONDS)
    status = f"was stopped after {_RUN_SECONDS} seconds" if result.exit_code is None else f"exits {result.exit_code}"
    return await outcome_of(bench, f"{path} {status}.", result.output, result.exit_code != 0, verbatim=True)


def _starter(subject: ProjectPath) -> str:
    if not (subject := subject.in_its_language()).projects:
        return f"bash {subject.nearby}" if subject.path.endswith((".sh", ".bash")) else f"./{subject.nearby}"
    if command := next(subject.commands(lambda project, path: project.run(path)), None):
        return command
    raise nothing_found("run", f"run {subject.path}")


@tool()
async def test(bench: ToolContext, target: Words | None = None) -> ToolOutput:
    """Run the tests.
    All of them, or a target: a file, a case's name, or FILE::CASE."""
    checks, overrides = await bench.verifier.checks(await bench.snapshot()), bench.verifier.overrides
    if override := overrides.command("test"):
        whole, narrowed = [override], overrides.command("test", target=quote(target) if target else "")
    else:
        whole, narrowed = [check.command for check in checks], target and await _narrowed(bench, checks, target)
    commands = [narrowed] if narrowed else whole
    note = "This project's tests cannot be run one by one, so all of them ran. " * bool(target and commands == whole)
    if not commands:
        raise ToolError("This repository has no tests that can be run. Write a test file, or stop.")
    counts = []
    for command in commands:
        run, outcome = await run_tests(bench, command)
        if not run.passed:
            # Left to itself, a small model stops here.
            prompt = "\nSay what is wrong, and write a fix." * (bench.speaks_text and bench.permissions.write != ())
            return replace(outcome, text=note + outcome.text + prompt)
        counts += [f" {format_test_counts(run)}."] * bool(run.tests)
    return ToolOutput(f"{note}The tests pass.{''.join(counts)}")


async def _narrowed(bench: ToolContext, checks: tuple[Check, ...], text: str) -> str | None:
    path, _, case = text.partition("::")
    is_path = path.endswith(SOURCE_SUFFIXES) or (await bench.documents.locate(path)).kind != "missing"
    if not is_path:
        path, case = "", text
    subject = await find_subject(bench, path or ".")
    if named := [check.command for check in checks if check.named]:
        if plain := next((command for command in named if re.fullmatch(Python.runner, command)), None):
            return plain + narrowing(Target(path, case))
        # The user's own command may be the only one that works.
        fitting = [p for p in subject.projects if any(re.fullmatch(p.runner, command) for command in named)]
        subject = subject._replace(projects=fitting)
    return next(subject.commands(lambda project, own: project.test(Target(path and own, case))), None)


@tool()
async def syntax(bench: ToolContext, path: Words) -> ToolOutput:
    """Check a file's syntax."""
    subject, valid = await find_subject(bench, path), ToolOutput(f"The syntax of {path} is valid.")
    checkers = subject.in_its_language().commands(lambda project, own: project.syntax(own))
    if command := bench.verifier.overrides.command("syntax", path=subject.nearby) or next(checkers, None):
        run, outcome = await execute(bench, command, f"The syntax check of {path}")
        if run.status != "not_runnable":
            return valid if run.passed else outcome
    source = await bench.documents.read(await bench.documents.locate(path))
    if (errors := await run_in_thread(syntax_errors, subject.path, source)) is None:
        raise nothing_found("syntax", f"check the syntax of {path}")
    return ToolOutput("\n".join([f"{path} has syntax errors:", *errors]), failed=True) if errors else valid


@tool()
async def lint(bench: ToolContext, path: Words = ".") -> ToolOutput:
    """Run the project's linters and type checkers, on everything or on a path."""
    subject = await find_subject(bench, path)
    if override := bench.verifier.overrides.command("lint", path=subject.nearby):
        return (await execute(bench, override))[1]
    # A Makefile's lint goal is for any language.
    subject = subject._replace(projects=[p for p in subject.projects if p.covers(subject.path) or isinstance(p, Make)])
    if own := list(dict.fromkeys(subject.commands(lambda project, within: project.linters(within)))):
        share = replace(bench, output_bytes=bench.output_bytes // len(own))
        outcomes = sorted([(await execute(share, command))[1] for command in own], key=lambda o: not o.failed)
        return ToolOutput("\n\n".join(outcome.text for outcome in outcomes), outcomes[0].failed)
    for command in subject.commands(lambda project, within: project.spare_linters(within)):
        run, outcome = await execute(bench, command)
        if run.status != "not_runnable":
            return outcome
    raise nothing_found("lint", f"lint {'this project' if path == '.' else path}")
