"""`autodev eval testgen`: writing tests for a function that is correct."""

from collections.abc import Mapping
from dataclasses import replace

from autodev.batch.jobs import Grade, JobContext
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError
from autodev.core.settings import Settings
from autodev.evals.humaneval.problem import (
    PAPER,
    PUBLIC_DATA,
    SOLUTION,
    Problem,
    files_written,
    make_folder,
    make_repository,
)
from autodev.evals.humaneval.zero_shot import ask_for_code
from autodev.evals.suite import Published, Suite
from autodev.runs.environment import sandbox_on_folder
from autodev.verification.coverage import definitions
from autodev.verification.feedback import format_failures
from autodev.verification.instrument import CoverageRequest, describe_run, run_instrumented

_TEST_FILE = "test_solution.py"
_GRADING_SECONDS = 30
_NO_PLUGINS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"  # whatever else is installed beside AutoDev must not count
_PYTEST = "python3 -m pytest -q --tb=short"
# Nothing that the agent wrote may configure pytest, or be imported in its place.
_GRADING_COMMAND = f"{_NO_PLUGINS} PYTHONSAFEPATH=1 {_PYTEST} -c /dev/null --rootdir . --noconftest -o pythonpath=$PWD"


class TestGenSuite(Suite[Problem]):
    """HumanEval as a benchmark of test generation: the written tests must pass, and must call the function."""

    name = "testgen"
    task_class = Problem
    public_data = PUBLIC_DATA
    variants = ("agent", "zero_shot", "gold")
    published = Published(
        source=PAPER,
        rates={"agent": 0.878},
        efficiency={"commands": 6.5, "malformed": 0.25, "conversation_tokens": 1863},
    )

    def __init__(self) -> None:
        self.parameters = {}
        self.default_settings = {"preset": "testgen", "max_steps": 20, "check_timeout": 30, "checks": ()}

    async def answer_and_grade(self, task: Problem, settings: Settings, context: JobContext) -> Grade:
        match context.result.arm:
            case "agent":
                written = await _ask_agent(task, settings, context)
            case "zero_shot":
                written = await _ask_zero_shot(task, settings, context)
            case "gold":
                written = {_TEST_FILE: task.grading_tests.encode()}
            case "empty":
                written = {}
        return await grade_files(task, written, settings, context)


async def _ask_agent(task: Problem, settings: Settings, context: JobContext) -> dict[str, bytes]:
    """Run the agent in a repository with the reference solution, and return the files that it wrote."""
    repository = await run_in_thread(make_repository, context.scratch / "task", {SOLUTION: task.reference})
    objective = f"Write tests for `{task.entry_point}` of {SOLUTION}, in {_TEST_FILE}."
    settings = replace(
        settings,
        agents=tuple(replace(agent, protocol=agent.protocol or "text") for agent in settings.agents),  # as in the paper
        checks=settings.checks or (_PYTEST,),
        variables=(*settings.variables, _NO_PLUGINS),
    )
    record = await context.run_agent(repository, objective, settings)
    return await run_in_thread(files_written, record)


async def _ask_zero_shot(task: Problem, settings: Settings, context: JobContext) -> dict[str, bytes]:
    instruction = (
        f"Write pytest tests for `{task.entry_point}`, which is in {SOLUTION}. "
        "Reply with the test file in one code block."
    )
    code = await ask_for_code(context, settings, instruction, task.reference, marker="def test")
    return {_TEST_FILE: f"from solution import *\n{code}".encode()}


async def grade_files(task: Problem, written: Mapping[str, bytes], settings: Settings, context: JobContext) -> Grade:
    """Run the written tests on the reference solution. Coverage is the share of its statements that they ran."""
    function = next(definitions({SOLUTION: task.reference.encode()}, {task.entry_point}))
    statement_lines = function.lines[SOLUTION]
    coverage = CoverageRequest({SOLUTION: statement_lines}, by_test=True)
    folder = make_folder(context.scratch / "grading/task", {SOLUTION: task.reference})
    async with sandbox_on_folder(folder, settings, context.scratch) as sandbox:
        for path in written.keys() - {SOLUTION}:
            await sandbox.write(f"{sandbox.root}/{path}", written[path])
        report, output = await run_instrumented(sandbox, _GRADING_COMMAND, _GRADING_SECONDS, 2000, coverage)
    context.files["grading"] = output.excerpt(2**16).encode()

    if report.run.status == "not_runnable":
        raise SandboxError('The sandbox has no pytest. Install the "eval" extra, or choose an --image that has it.')
    if not report.run.passed:
        failures = format_failures(report, report.failing, 600)
        return Grade(passed=False, reason=f"pytest {describe_run(report.run)}.\n{failures}", coverage=0)
    passing_tests = {name for name, case in report.cases.items() if case.status == "passed"}
    tests_by_line = (report.lines or {}).get(SOLUTION, {})
    covered_lines = [line for line, tests in tests_by_line.items() if tests & passing_tests]
    if not covered_lines:
        return Grade(passed=False, reason=f"No test that passes calls `{task.entry_point}`.", coverage=0)
    return Grade(passed=True, coverage=round(len(covered_lines) / len(statement_lines), 4))
