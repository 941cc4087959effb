"""`autodev eval humaneval`: writing a function from its docstring."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files

from autodev.batch.jobs import Grade, JobContext
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError
from autodev.core.settings import Settings
from autodev.evals.humaneval import grader
from autodev.evals.humaneval.problem import (
    PAPER,
    PUBLIC_DATA,
    SOLUTION,
    Problem,
    files_written,
    make_folder,
    make_repository,
)
from autodev.evals.humaneval.zero_shot import ask_for_code, without_demonstrations
from autodev.evals.suite import Published, Suite
from autodev.runs.environment import sandbox_on_folder

_GRADING_SECONDS = 30  # for a solution that waits; the grader stops one that computes sooner
_CHECK = "python3 -m unittest"


class HumanEvalSuite(Suite[Problem]):
    """HumanEval as a benchmark of code generation: the data set's tests grade the function that was written."""

    name = "humaneval"
    task_class = Problem
    public_data = PUBLIC_DATA
    variants = ("agent", "zero_shot")
    published = Published(
        source=PAPER,
        rates={"agent": 0.915, "zero_shot": 0.67},
        efficiency={"commands": 5.5, "malformed": 0.25, "conversation_tokens": 1656},
    )

    def __init__(self, visible_tests: bool) -> None:
        self.parameters = {"visible_tests": visible_tests}
        self.default_settings = {"preset": "paper", "max_steps": 20, "check_timeout": 15, "checks": ()}

    async def answer_and_grade(self, task: Problem, settings: Settings, context: JobContext) -> Grade:
        match context.result.arm:
            case "agent":
                written = await self._ask_agent(task, settings, context)
            case "zero_shot":
                written = await _ask_zero_shot(task, settings, context)
            case "gold":
                written = {SOLUTION: task.reference.encode()}
            case "empty":
                written = {}
        return await grade_files(task, written, settings, context)

    async def _ask_agent(self, task: Problem, settings: Settings, context: JobContext) -> dict[str, bytes]:
        """Run the agent in a repository with the stub and any tests that it may see. Return the files that it wrote."""
        tests = {}
        if self.parameters["visible_tests"]:
            tests["test_solution.py"] = task.grading_tests
        elif example_tests := task.example_tests:
            tests["test_examples.py"] = example_tests
        if tests and not settings.checks:
            settings = replace(settings, checks=(_CHECK,))
        repository = await run_in_thread(make_repository, context.scratch / "task", {SOLUTION: task.stub, **tests})

        objective = f"Complete `{task.entry_point}` in {SOLUTION}:\n```\n{task.stub.strip()}\n```"
        if "write" in settings.agents[0].commands:
            objective += f"\nStart your reply with: write {SOLUTION}"
        record = await context.run_agent(repository, objective, settings)
        return await run_in_thread(files_written, record)


async def _ask_zero_shot(task: Problem, settings: Settings, context: JobContext) -> dict[str, bytes]:
    instruction = "Complete this function. Reply with the whole function in one code block."
    code = await ask_for_code(context, settings, instruction, task.stub, marker=f"def {task.entry_point}")
    # The code goes after the stub, which a whole function replaces and a bare body completes.
    return {SOLUTION: without_demonstrations(f"{task.stub}\n{code}").encode()}


async def grade_files(task: Problem, written: Mapping[str, bytes], settings: Settings, context: JobContext) -> Grade:
    """Run grader.py on the written files, in a new sandbox."""
    folder = make_folder(context.scratch / "grading/task", {SOLUTION: task.stub})
    async with sandbox_on_folder(folder, settings, context.scratch) as sandbox:
        for path, content in written.items():
            await sandbox.write(f"{sandbox.root}/{path}", content)
        await sandbox.write("/tmp/grader.py", files(__package__).joinpath("grader.py").read_bytes())
        await sandbox.write("/tmp/problem", json.dumps(task.model_dump(exclude={"canonical_solution"})).encode())
        result = await sandbox.execute("python3 -IW ignore /tmp/grader.py /tmp/problem", _GRADING_SECONDS)
    startup_output, has_started, reason = result.output.excerpt(2000).partition(grader.READY)
    if not has_started:
        raise SandboxError(f"The grader did not start: {startup_output.strip()}. The sandbox needs python3.")
    if result.exit_code is None:
        return Grade(passed=False, reason=f"It ran for over {_GRADING_SECONDS} seconds.")
    return Grade(passed=result.exit_code == 0, reason=reason.strip())
