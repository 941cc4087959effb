"""`eval humaneval`: writing a function from its docstring."""

import json
from collections.abc import Mapping
from dataclasses import replace
from importlib.resources import files

from autodev.batch.jobs import Grade, JobContext
from autodev.batch.results import Variant
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError
from autodev.core.settings import Settings
from autodev.evals.humaneval import grader
from autodev.evals.humaneval.examples import tests_of_examples
from autodev.evals.humaneval.problem import SOLUTION, Problem, files_written, make_folder, make_repository
from autodev.evals.humaneval.zero_shot import ask_for_code, without_demonstrations
from autodev.evals.suite import Published
from autodev.runs.environment import sandbox_on_folder

PUBLIC_DATA = "openai/openai_humaneval"
PAPER = "GPT-4 in the AutoDev paper"
_SECONDS = 30  # for one that waits; one that computes is stopped sooner
_CHECK = "python3 -m unittest"


class HumanEvalSuite:
    name = "humaneval"
    task = Problem
    public_data = PUBLIC_DATA
    arms: tuple[Variant, ...] = ("agent", "zero_shot")
    published = Published(
        PAPER, {"agent": 0.915, "zero_shot": 0.67}, {"commands": 5.5, "malformed": 0.25, "conversation_tokens": 1656}
    )

    def __init__(self, visible_tests: bool) -> None:
        self.setting: Mapping[str, object] = {"visible_tests": visible_tests}
        self.defaults: Mapping[str, object] = {"preset": "paper", "max_steps": 20, "check_timeout": 15, "checks": ()}

    def admit(self, task: Problem, settings: Settings) -> None:
        """Any problem that parses can be run."""

    async def work(self, task: Problem, settings: Settings, desk: JobContext) -> Grade:
        match desk.result.arm:
            case "agent":
                written = await self._ask_agent(task, settings, desk)
            case "zero_shot":
                instruction = "Complete this function. Reply with the whole function in one code block."
                code = await ask_for_code(desk, settings, instruction, task.stub, f"def {task.entry_point}")
                # After the stub, which a whole function replaces and a bare body completes.
                written = {SOLUTION: without_demonstrations(f"{task.stub}\n{code}").encode()}
            case arm:
                written = {SOLUTION: task.reference.encode()} if arm == "gold" else {}
        return await grade(task, written, settings, desk)

    async def _ask_agent(self, task: Problem, settings: Settings, desk: JobContext) -> dict[str, bytes]:
        contents = {SOLUTION: task.stub}
        if self.setting["visible_tests"]:
            contents["test_solution.py"] = task.own_tests
        elif examples := tests_of_examples(task):
            contents["test_examples.py"] = examples
        repository = await run_in_thread(make_repository, desk.scratch / "task", contents)
        objective = f"Complete `{task.entry_point}` in {SOLUTION}:\n```\n{task.stub.strip()}\n```"
        objective += f"\nStart your reply with: write {SOLUTION}" * ("write" in settings.agents[0].commands)
        settings = replace(settings, checks=settings.checks or (_CHECK,) * (len(contents) > 1))
        return await run_in_thread(files_written, await desk.run_agent(repository, objective, settings))


async def grade(task: Problem, written: Mapping[str, bytes], settings: Settings, desk: JobContext) -> Grade:
    folder = make_folder(desk.scratch / "grading/task", {SOLUTION: task.stub})
    async with sandbox_on_folder(folder, settings, desk.scratch) as sandbox:
        for path, content in written.items():
            await sandbox.write(f"{sandbox.root}/{path}", content)
        await sandbox.write("/tmp/grader.py", files(__package__).joinpath("grader.py").read_bytes())
        await sandbox.write("/tmp/problem", json.dumps(task.model_dump(exclude={"canonical_solution"})).encode())
        result = await sandbox.execute("python3 -IW ignore /tmp/grader.py /tmp/problem", _SECONDS)
    before, has_started, reason = result.output.excerpt(2000).partition(grader.READY)
    if not has_started:
        raise SandboxError(f"The grader did not start: {before.strip()}. The sandbox needs python3.")
    if result.exit_code is None:
        return Grade(False, f"It ran for over {_SECONDS} seconds.")
    return Grade(result.exit_code == 0, reason.strip())
