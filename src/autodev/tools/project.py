"""The tools that use the project's toolchain: `build`, `run`, `test`, `syntax` and `lint`.

Each runs the command that the rules give for it, or else asks the project's language for one.
"""

import posixpath
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from autodev.core.concurrency import run_in_thread
from autodev.core.errors import ToolError
from autodev.core.results import CheckRun
from autodev.languages.base import Files, Project, Target, quote_argument
from autodev.languages.registry import PROJECT_TYPES, SOURCE_SUFFIXES, projects_at
from autodev.languages.syntax import syntax_errors
from autodev.tools.arguments import Args, Words, split_args
from autodev.tools.base import TextForm, ToolContext, ToolOutput, tool
from autodev.tools.output import format_output, save_if_long
from autodev.verification.checks import Check
from autodev.verification.feedback import format_failures, format_test_counts
from autodev.verification.instrument import describe_run, run_instrumented, status_of

_RUN_SECONDS = 120


@tool("execute")
async def build(ctx: ToolContext) -> ToolOutput:
    """Build the project."""
    command = ctx.project.overrides.command("build")
    if not command:
        here = await _locate(ctx, ".")
        # A language that seldom needs a build comes after a Makefile or another language beside it.
        projects = sorted(here.projects, key=lambda project: not project.usually_needs_build)
        command = here.first_command(projects, lambda project, _: project.build())
    if not command:
        raise _no_command("build", "build this project")
    _, output = await _execute(ctx, command)
    return output


@tool("execute", text_form=TextForm(rest="args"))
async def run(ctx: ToolContext, path: Words, args: Args = "") -> ToolOutput:
    """Run a source file or a program."""
    file = await _locate(ctx, path)
    arguments = shlex.join(split_args(args))
    command = ctx.project.overrides.command("run", path=file.as_argument, args=arguments)
    if not command:
        command = f"{_command_to_run(file)} {arguments}"
    result = await ctx.sandbox.execute(command, _RUN_SECONDS)
    status = f"was stopped after {_RUN_SECONDS} seconds" if result.exit_code is None else f"exits {result.exit_code}"
    return await format_output(ctx, f"{path} {status}.", result.output, failed=result.exit_code != 0, verbatim=True)


@tool("execute")
async def test(ctx: ToolContext, target: Words | None = None) -> ToolOutput:
    """Run the tests.
    All of them, or a target: a file, a case's name, or FILE::CASE."""
    checks = await ctx.project.checks(await ctx.snapshot())
    override = ctx.project.overrides.command("test")
    commands = [override] if override else [check.command for check in checks]
    note = ""
    if target:
        for_target = await _command_for_target(ctx, checks, target)
        if for_target and [for_target] != commands:
            commands = [for_target]
        else:
            note = "This project's tests cannot be run one by one, so all of them ran. "
    if not commands:
        raise ToolError("This repository has no tests that can be run. Write a test file, or stop.")

    summary = f"{note}The tests pass."
    for command in commands:
        result, output = await _run_tests(ctx, command)
        if not result.passed:
            return replace(output, text=note + output.text + ctx.output.after_failed_tests)
        if result.tests:
            summary += f" {format_test_counts(result)}."
    return ToolOutput(summary)


@tool("execute")
async def syntax(ctx: ToolContext, path: Words) -> ToolOutput:
    """Check a file's syntax."""
    file = await _locate(ctx, path)
    valid = ToolOutput(f"The syntax of {path} is valid.")
    command = ctx.project.overrides.command("syntax", path=file.as_argument)
    if not command:
        command = file.first_command(file.projects_of_its_language, lambda project, path: project.syntax(path))
    if command:
        result, output = await _execute(ctx, command, label=f"The syntax check of {path}")
        if result.status != "not_runnable":
            return valid if result.passed else output

    # The language has no checker, or it is not installed, so tree-sitter's grammar decides.
    source = await ctx.files.read(await ctx.files.locate(path))
    errors = await run_in_thread(syntax_errors, file.path, source)
    if errors is None:
        raise _no_command("syntax", f"check the syntax of {path}")
    if errors:
        return ToolOutput("\n".join([f"{path} has syntax errors:", *errors]), failed=True)
    return valid


@tool("execute")
async def lint(ctx: ToolContext, path: Words = ".") -> ToolOutput:
    """Run the project's linters and type checkers, on everything or on a path."""
    scope = await _locate(ctx, path)
    if override := ctx.project.overrides.command("lint", path=scope.as_argument):
        return await _run_linters(ctx, [override])
    projects = [
        project for project in scope.projects if project.serves_any_language or project.has_source_in(scope.path)
    ]
    if configured := list(dict.fromkeys(scope.commands(projects, lambda project, path: project.linters(path)))):
        return await _run_linters(ctx, configured)
    for command in scope.commands(projects, lambda project, path: project.fallback_linters(path)):
        result, output = await _execute(ctx, command)
        if result.status != "not_runnable":
            return output
    raise _no_command("lint", "lint this project" if path == "." else f"lint {path}")


@dataclass(frozen=True)
class ProjectPath:
    """A file or a folder of the repository, from which to find the commands of the projects around it."""

    path: str  # from the repository's root
    as_argument: str  # from `start_folder`, and quoted for the shell
    start_folder: str  # where the tools' commands start
    files: Files

    @property
    def projects(self) -> list[Project]:
        """The projects that the path is in, nearest first."""
        return projects_at(self.files, self.path)

    @property
    def projects_of_its_language(self) -> list[Project]:
        """The projects for this kind of source file. A file outside any such project counts as one of its own."""
        without_marker = [kind(self.files, self.start_folder) for kind in PROJECT_TYPES]
        return [project for project in self.projects + without_marker if self.path.endswith(project.suffixes)]

    def commands(self, projects: Iterable[Project], ask: Callable[[Project, str], list[str]]) -> Iterator[str]:
        """Yield the commands that each project gives for this path, ready to run from `start_folder`."""
        for project in projects:
            for command in ask(project, project.relative_path(self.path)):
                yield project.started_in(self.start_folder, command)

    def first_command(self, projects: Iterable[Project], ask: Callable[[Project, str], str | None]) -> str | None:
        """Return the command of the first project that has one for this path, ready to run from `start_folder`."""
        for project in projects:
            if command := ask(project, project.relative_path(self.path)):
                return project.started_in(self.start_folder, command)
        return None


async def _locate(ctx: ToolContext, path: str) -> ProjectPath:
    located = await ctx.files.locate(path)
    if located.kind == "missing":
        raise ToolError(f"{path} does not exist. Check the path.")
    return ProjectPath(
        path=posixpath.relpath(located.real_path, ctx.sandbox.root),
        as_argument=quote_argument(posixpath.relpath(located.real_path, ctx.sandbox.folder)),
        start_folder=ctx.project.folder,
        files=await run_in_thread(ctx.project.files, await ctx.snapshot()),
    )


def _no_command(name: str, action: str) -> ToolError:
    return ToolError(f"AutoDev found no way to {action}. The user can give one as commands.{name} in autodev.yaml.")


def _command_to_run(file: ProjectPath) -> str:
    projects = file.projects_of_its_language
    if not projects:
        return f"bash {file.as_argument}" if file.path.endswith((".sh", ".bash")) else f"./{file.as_argument}"
    if command := file.first_command(projects, lambda project, path: project.run(path)):
        return command
    raise _no_command("run", f"run {file.path}")


async def _command_for_target(ctx: ToolContext, checks: Sequence[Check], text: str) -> str | None:
    """Return the command that runs only the tests named by `FILE`, `CASE` or `FILE::CASE`, if there is one."""
    if override := ctx.project.overrides.command("test", target=shlex.quote(text)):
        return override
    target = await _parse_target(ctx, text)
    scope = await _locate(ctx, target.path or ".")
    projects = scope.projects
    if named := [check.command for check in checks if check.named]:
        for command in named:
            for kind in PROJECT_TYPES:
                if extended := kind.append_targets(command, [target]):
                    return extended
        # A command of the user's may be the only one that works. Only a runner's plain command is safe to replace.
        projects = [project for project in projects if any(map(project.is_plain_test_command, named))]
    return scope.first_command(
        projects, lambda project, path: project.test(Target(path if target.path else "", target.case))
    )


async def _parse_target(ctx: ToolContext, text: str) -> Target:
    path, _, case = text.partition("::")
    if path.endswith(SOURCE_SUFFIXES) or (await ctx.files.locate(path)).kind != "missing":
        return Target(path, case)
    return Target(case=text)


async def _run_linters(ctx: ToolContext, commands: Sequence[str]) -> ToolOutput:
    """Run every command, each with an equal share of the output limit. Those that fail are shown first."""
    shared = replace(ctx, output=replace(ctx.output, max_bytes=ctx.output.max_bytes // len(commands)))
    outputs = []
    for command in commands:
        _, output = await _execute(shared, command)
        outputs.append(output)
    outputs.sort(key=lambda output: not output.failed)
    return ToolOutput("\n\n".join(output.text for output in outputs), failed=outputs[0].failed)


async def _execute(ctx: ToolContext, command: str, label: str = "") -> tuple[CheckRun, ToolOutput]:
    """Run a command in a new shell, from the starting folder. `label` replaces the command in the output's heading."""
    result = await ctx.sandbox.execute(command, ctx.project.timeout)
    check_run = CheckRun(status_of(command, result), result.exit_code, seconds=0, output="")
    heading = f"{label or f'`{command}`'} {describe_run(check_run)}"
    heading += ":" if result.output.size else "."
    return check_run, await format_output(ctx, heading, result.output, failed=not check_run.passed)


async def _run_tests(ctx: ToolContext, command: str) -> tuple[CheckRun, ToolOutput]:
    """Run a test command. Where single tests fail, show those and not the whole output."""
    report, printed = await run_instrumented(ctx.sandbox, command, ctx.project.timeout, ctx.output.max_bytes)
    heading = f"`{command}` {describe_run(report.run)}"
    if report.run.passed or not report.cases:
        heading += ":" if printed.size else "."
        return report.run, await format_output(ctx, heading, printed, failed=not report.run.passed)
    failures = format_failures(report, report.failing, ctx.output.max_bytes)
    text = f"{heading}: {format_test_counts(report.run)}.\n{failures}"
    if hint := await save_if_long(ctx, printed):
        text += f"\n[{hint}]"
    return report.run, ToolOutput(text, failed=True)
