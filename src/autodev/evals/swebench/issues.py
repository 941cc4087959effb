"""`eval swebench`: resolving a real issue of a real project."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from autodev.batch.jobs import BrokenEnvironment, Grade, JobContext
from autodev.batch.results import Variant
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import SandboxError, UsageError, require_extra
from autodev.core.settings import Settings
from autodev.evals.suite import Published
from autodev.evals.swebench import recipes
from autodev.evals.swebench.grading import grade_in_copy, grade_in_image
from autodev.evals.swebench.history import prune_future_commits
from autodev.evals.swebench.instance import Instance
from autodev.sandbox.backends.container import ContainerBackend
from autodev.sandbox.backends.engine import Engine
from autodev.sandbox.backends.images import pull
from autodev.workspace.from_image import extract_repository
from autodev.workspace.git.client import GitError

_TESTBED = "/testbed"


class SweBenchSuite:
    name = "swebench"
    task = Instance
    public_data = "SWE-bench/SWE-bench_Verified"
    arms: tuple[Variant, ...] = ("agent",)
    published = Published("Claude 3.5 Sonnet in Anthropic's two-tool agent, on SWE-bench Verified", {"agent": 0.49}, {})

    def __init__(self, grade_online: bool) -> None:
        require_extra("eval", "eval swebench", "swebench")
        self.setting: Mapping[str, object] = {"grade_online": grade_online}
        self.defaults: Mapping[str, object] = {"checks": (), "setup": (), "image": None, "sandbox": "auto"}

    def admit(self, task: Instance, settings: Settings) -> None:
        if settings.sandbox not in ("auto", kind := _sandbox_of(task)) or settings.image:
            what = "its own image, in Docker" if task.image else "a recipe, in bubblewrap"
            raise UsageError(f"this task runs from {what}. Drop --image and --sandbox, or pass --sandbox {kind}.")

    async def work(self, task: Instance, settings: Settings, desk: JobContext) -> Grade:
        settings, built = replace(settings, sandbox=_sandbox_of(task)), None
        if task.image:
            backend = ContainerBackend(await run_in_thread(Engine.find, "docker"), desk.scratch)
            image = await _pull(backend, task)
        else:
            built = await recipes.build(task, settings, desk.scratch)

        async def grade(patch: str) -> tuple[Grade, bytes]:
            if built:
                return await grade_in_copy(task, patch, settings, built, desk.scratch)
            return await grade_in_image(task, patch, settings, bool(self.setting["grade_online"]), desk.scratch)

        if (arm := desk.result.arm) != "agent":
            patch = task.patch if arm == "gold" else ""
        else:
            if not desk.result.is_answered:
                repository = built or await _take_out(backend, image, desk.scratch)
                await desk.run_agent(repository, task.problem_statement, settings if built else _inside(task, settings))
            patch = desk.files["patch"].decode()
        found, desk.files["grading"] = await grade(patch)
        if arm == "agent" and not found.passed and not (gold := (await grade(task.patch))[0]).passed:
            raise BrokenEnvironment(f"The data set's own answer fails too. {gold.reason}")
        return found


def _sandbox_of(task: Instance) -> str:
    """The harness needs Docker, and a recipe's environment is made of the host's Python."""
    return "docker" if task.image else "bwrap"


async def _pull(backend: ContainerBackend, task: Instance) -> str:
    try:
        image = await pull(backend.engine, task.image, lambda _: None)
    except SandboxError as error:
        raise BrokenEnvironment(f"Its image cannot be pulled.{str(error).partition('--image.')[2]}") from None
    backend.record_engine()
    return image


async def _take_out(backend: ContainerBackend, image: str, scratch: Path) -> Path:
    """As the image has it, so that what its own set-up changed is no part of the patch."""
    try:
        repository = await extract_repository(backend, image, _TESTBED, scratch / "image")
        await run_in_thread(prune_future_commits, repository)
    except (SandboxError, GitError) as error:
        raise BrokenEnvironment(f"Its image has no usable {_TESTBED}. {error}") from None
    return repository


def _inside(task: Instance, settings: Settings) -> Settings:
    return replace(settings, image=task.image, workdir=_TESTBED, variables=(*task.activation, *settings.variables))
