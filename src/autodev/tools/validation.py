"""`test`, `syntax` and `lint`."""

import re
from dataclasses import replace
from shlex import quote

from autodev.core.errors import ToolError
from autodev.core.threads import in_thread
from autodev.retrieval.grammars import syntax_errors
from autodev.tools.arguments import Words
from autodev.tools.build import find_subject, nothing_found
from autodev.tools.results import execute, run_tests
from autodev.tools.tool import Outcome, Workbench, tool
from autodev.verify.checks import Check
from autodev.verify.projects.c import Make
from autodev.verify.projects.detection import SOURCE_SUFFIXES
from autodev.verify.projects.project import Target
from autodev.verify.projects.python import Python, narrowing
from autodev.verify.reports.brief import tally


@tool()
async def test(bench: Workbench, target: Words | None = None) -> Outcome:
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
        counts += [f" {tally(run)}."] * bool(run.tests)
    return Outcome(f"{note}The tests pass.{''.join(counts)}")


async def _narrowed(bench: Workbench, checks: tuple[Check, ...], text: str) -> str | None:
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
async def syntax(bench: Workbench, path: Words) -> Outcome:
    """Check a file's syntax."""
    subject, valid = await find_subject(bench, path), Outcome(f"The syntax of {path} is valid.")
    checkers = subject.in_its_language().commands(lambda project, own: project.syntax(own))
    if command := bench.verifier.overrides.command("syntax", path=subject.nearby) or next(checkers, None):
        run, outcome = await execute(bench, command, f"The syntax check of {path}")
        if run.status != "not_runnable":
            return valid if run.passed else outcome
    source = await bench.documents.read(await bench.documents.locate(path))
    if (errors := await in_thread(syntax_errors, subject.path, source)) is None:
        raise nothing_found("syntax", f"check the syntax of {path}")
    return Outcome("\n".join([f"{path} has syntax errors:", *errors]), failed=True) if errors else valid


@tool()
async def lint(bench: Workbench, path: Words = ".") -> Outcome:
    """Run the project's linters and type checkers, on everything or on a path."""
    subject = await find_subject(bench, path)
    if override := bench.verifier.overrides.command("lint", path=subject.nearby):
        return (await execute(bench, override))[1]
    # A Makefile's lint goal is for any language.
    subject = subject._replace(projects=[p for p in subject.projects if p.covers(subject.path) or isinstance(p, Make)])
    if own := list(dict.fromkeys(subject.commands(lambda project, within: project.linters(within)))):
        share = replace(bench, output_bytes=bench.output_bytes // len(own))
        outcomes = sorted([(await execute(share, command))[1] for command in own], key=lambda o: not o.failed)
        return Outcome("\n\n".join(outcome.text for outcome in outcomes), outcomes[0].failed)
    for command in subject.commands(lambda project, within: project.spare_linters(within)):
        run, outcome = await execute(bench, command)
        if run.status != "not_runnable":
            return outcome
    raise nothing_found("lint", f"lint {'this project' if path == '.' else path}")
