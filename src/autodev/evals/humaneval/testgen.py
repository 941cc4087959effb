"""`eval testgen`: writing tests for a function that is right."""

from collections.abc import Mapping
from dataclasses import replace

from autodev.batch.jobs import Grade, JobContext
from autodev.batch.results import Variant
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError
from autodev.core.settings import Settings
from autodev.evals.humaneval.functions import PAPER, PUBLIC_DATA
from autodev.evals.humaneval.problem import SOLUTION, Problem, files_written, make_folder, make_repository
from autodev.evals.humaneval.zero_shot import ask_for_code
from autodev.evals.suite import Published
from autodev.runs.environment import sandbox_on_folder
from autodev.verification.coverage import definitions
from autodev.verification.feedback import format_failures
from autodev.verification.instrument import CoverageRequest, describe_run, run_instrumented

_TESTS = "test_solution.py"
_SECONDS = 30
_NO_PLUGINS = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"  # whatever else is installed beside AutoDev
_PYTEST = "python3 -m pytest -q --tb=short"
# Nothing that the agent wrote may steer the runner, or stand in for it.
_GRADE = f"{_NO_PLUGINS} PYTHONSAFEPATH=1 {_PYTEST} -c /dev/null --rootdir . --noconftest -o pythonpath=$PWD"


class TestGenSuite:
    name = "testgen"
    task = Problem
    public_data = PUBLIC_DATA
    arms: tuple[Variant, ...] = ("agent", "zero_shot", "gold")
    published = Published(PAPER, {"agent": 0.878}, {"commands": 6.5, "malformed": 0.25, "conversation_tokens": 1863})

    def __init__(self) -> None:
        self.setting: Mapping[str, object] = {}
        self.defaults: Mapping[str, object] = {"preset": "testgen", "max_steps": 20, "check_timeout": 30, "checks": ()}

    def admit(self, task: Problem, settings: Settings) -> None:
        """Any problem that parses can be run."""

    async def work(self, task: Problem, settings: Settings, desk: JobContext) -> Grade:
        match desk.result.arm:
            case "agent":
                written = await _ask_agent(task, settings, desk)
            case "zero_shot":
                instruction = (
                    f"Write pytest tests for `{task.entry_point}`, which is in {SOLUTION}. "
                    "Reply with the test file in one code block."
                )
                code = await ask_for_code(desk, settings, instruction, task.reference, "def test")
                written = {_TESTS: f"from solution import *\n{code}".encode()}
            case arm:
                written = {_TESTS: task.own_tests.encode()} if arm == "gold" else {}
        return await grade(task, written, settings, desk)


async def _ask_agent(task: Problem, settings: Settings, desk: JobContext) -> dict[str, bytes]:
    repository = await run_in_thread(make_repository, desk.scratch / "task", {SOLUTION: task.reference})
    objective = f"Write tests for `{task.entry_point}` of {SOLUTION}, in {_TESTS}."
    agents = tuple(replace(agent, protocol=agent.protocol or "text") for agent in settings.agents)  # as in the paper
    checks, variables = settings.checks or (_PYTEST,), (*settings.variables, _NO_PLUGINS)
    settings = replace(settings, agents=agents, checks=checks, variables=variables)
    return await run_in_thread(files_written, await desk.run_agent(repository, objective, settings))


async def grade(task: Problem, written: Mapping[str, bytes], settings: Settings, desk: JobContext) -> Grade:
    """Coverage is the share of the function's statements that a test ran."""
    lines = next(definitions({SOLUTION: task.reference.encode()}, {task.entry_point})).lines[SOLUTION]
    folder = make_folder(desk.scratch / "grading/task", {SOLUTION: task.reference})
    async with sandbox_on_folder(folder, settings, desk.scratch) as sandbox:
        for path in written.keys() - {SOLUTION}:
            await sandbox.write(f"{sandbox.root}/{path}", written[path])
        report, output = await run_instrumented(
            sandbox, _GRADE, _SECONDS, 2000, CoverageRequest({SOLUTION: lines}, by_test=True)
        )
    desk.files["grading"] = output.excerpt(2**16).encode()
    if report.run.status == "not_runnable":
        raise SandboxError('The sandbox has no pytest. Install the "eval" extra, or choose an --image that has it.')
    if not report.run.passed:
        return Grade(False, f"pytest {describe_run(report.run)}.\n{format_failures(report, report.failing, 600)}", 0)
    passed = {name for name, case in report.cases.items() if case.status == "passed"}
    ran = [line for line, tests in (report.lines or {}).get(SOLUTION, {}).items() if tests & passed]
    if not ran:
        return Grade(False, f"No test that passes calls `{task.entry_point}`.", 0)
    return Grade(True, "", round(len(ran) / len(lines), 4))
