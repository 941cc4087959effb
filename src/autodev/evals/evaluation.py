"""One evaluation, from its flags to its report."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any, Generic

from autodev.batch.dispatch import BatchObserver, BatchOptions, Dispatcher
from autodev.batch.folder import ResultsFolder, default_folder, digest_of, open_results_folder
from autodev.batch.jobs import BrokenEnvironment, Grade, Job, JobContext
from autodev.batch.results import JobKey, JobResult, Variant
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.results import StopReason, exit_code
from autodev.core.settings import Settings, names_a_file
from autodev.core.text import pluralize
from autodev.evals.datasets import DataSet
from autodev.evals.reports.figures import figures_of
from autodev.evals.reports.page import write_page
from autodev.evals.suite import Suite, TaskT
from autodev.evals.swebench.predictions import write_predictions
from autodev.runs.request import RunRequest
from autodev.runs.settings import layered_settings, with_model

_CHECKS: tuple[Variant, ...] = ("gold", "empty")
# The settings that can change a result. The others may differ when an evaluation goes on.
_DECISIVE = (
    *("model", "effort", "preset", "agents", "scheduler", "commands", "checks", "hosts"),
    *("max_steps", "max_minutes", "max_cost"),
)


@dataclass(frozen=True)
class EvalOptions:
    data: str | None = None
    split: str = "test"
    slice: str = ":"  # START:STOP:STEP
    samples: int = 1
    zero_shot: bool = True
    gold: bool = False


async def evaluate(
    suite: Suite[TaskT], plan: EvalOptions, options: RunRequest, scale: BatchOptions, watcher: BatchObserver
) -> tuple[dict[str, Any], int]:
    """Returns the report and the exit code."""
    settings = layered_settings(None, options, watcher.note, suite.defaults)
    if settings.sandbox == "none":
        raise UsageError("An evaluation runs generated code only in a sandbox. Choose another --sandbox.")
    if settings.image and names_a_file(settings.image):
        raise UsageError("An evaluation takes an image by its name. Build it first, and give --image that.")
    data = await run_in_thread(DataSet.find, plan.data or suite.public_data, plan.split, suite.task)
    chosen = _choose(plan.slice, await run_in_thread(data.count))
    setup, arms = {"suite": suite.name, **suite.setting}, list[Variant]()
    if "model" in options.overrides or not plan.gold:
        scale.admit(settings := with_model(settings, watcher.note))
        setup |= _decisive(settings)
        arms = [arm for arm in suite.arms if plan.zero_shot or arm != "zero_shot"]
    for row, task in data.tasks(chosen):
        try:
            suite.admit(task, settings)
        except UsageError as error:
            raise row.error(str(error)) from None

    out = scale.out or default_folder(suite.name, [setup, data.files, settings.base_url])
    with open_results_folder(out.resolve(), setup) as ledger:
        evaluation = _Evaluation(suite, plan, data, chosen, settings, ledger)
        checks, arms = _CHECKS * plan.gold, [arm for arm in arms if not (plan.gold and arm in _CHECKS)]
        everything = (*arms, *checks)
        watcher.begin(ledger, everything[0], (result for _, _, result in evaluation.entries(everything)))
        dispatcher = Dispatcher(ledger, scale.workers_for(settings.model), watcher)
        halt = await dispatcher.run_jobs(evaluation.jobs(checks), evaluation.jobs(arms))
        return evaluation.conclude(everything, halt, watcher)


def _choose(text: str, count: int) -> range:
    if not (chosen := range(count)[slice(*(int(part) if part else None for part in text.split(":")))]):
        raise UsageError(f"--slice {text} chooses none of the {pluralize(count, 'task')}. They count from 0.")
    return chosen


def _decisive(settings: Settings) -> dict[str, Any]:
    fields = asdict(replace(settings, agents=tuple(replace(agent, base_url=None) for agent in settings.agents)))
    return {name: fields[name] for name in _DECISIVE}


@dataclass(frozen=True)
class _Evaluation(Generic[TaskT]):
    suite: Suite[TaskT]
    plan: EvalOptions
    data: DataSet[TaskT]
    chosen: range
    settings: Settings
    ledger: ResultsFolder

    def entries(self, arms: Sequence[Variant]) -> Iterator[tuple[TaskT, JobKey, JobResult]]:
        for _, task in self.data.tasks(self.chosen) if arms else ():
            digest = digest_of(task.model_dump())
            for arm in arms:
                for sample in range(1, 1 + (1 if arm in _CHECKS else self.plan.samples)):
                    yield task, (identity := JobKey(task.name, digest, arm, sample)), self.ledger.find(identity)

    def jobs(self, arms: Sequence[Variant]) -> Iterator[Job]:
        for task, identity, earlier in self.entries(arms):
            if earlier.is_final:
                continue
            fault = identity.arm not in _CHECKS and self._fault(identity)
            work = partial(_refuse, fault) if fault else partial(_work, self.suite, task, self.settings)
            yield Job(identity, work, self.ledger.answer_of(earlier))

    def _fault(self, identity: JobKey) -> str:
        """What --gold has found wrong with the task."""
        checks = (self.ledger.find(replace(identity, arm=arm, sample=1)) for arm in _CHECKS * self.plan.gold)
        return next((check.reason for check in checks if not check.is_final), "")

    def conclude(
        self, arms: Sequence[Variant], halt: AutoDevError | None, watcher: BatchObserver
    ) -> tuple[dict[str, Any], int]:
        settings, has_model = self.settings, arms[0] == "agent"
        results = [result for _, _, result in self.entries(arms)]
        report = {
            "suite": self.suite.name,
            "model": settings.model if has_model else None,
            "preset": settings.preset if has_model else None,
            "max_steps": settings.max_steps,
            **self.suite.setting,
            "data": self.data.name,
            "slice": self.plan.slice,
            "tasks": len(self.chosen),
            "samples": self.plan.samples,
            **self.ledger.summary(halt),
            **figures_of(results, arms),
            "published": self.suite.published._asdict(),
            "results": results,
        }
        self.ledger.write_report(report)
        if self.suite.name == "swebench" and has_model:
            write_predictions(results, settings.model, self.ledger)
        write_page(report, self.ledger.folder / "report.html", watcher.note)
        codes = {result.exit_code if result.status == "error" else None for result in results if not result.is_final}
        if halt or not codes:
            return report, exit_code(halt.reason) if halt else 0
        is_usage = codes == {exit_code(StopReason.USAGE_ERROR)}
        return report, exit_code(StopReason.USAGE_ERROR if is_usage else StopReason.SYSTEM_ERROR)


async def _work(suite: Suite[TaskT], task: TaskT, settings: Settings, desk: JobContext) -> Grade:
    grade = await suite.work(task, settings, desk)
    if desk.result.arm == "gold" and not grade.passed:
        raise BrokenEnvironment(f"The data set's own answer fails. {grade.reason}")
    if desk.result.arm == "empty" and grade.passed:
        raise BrokenEnvironment("An empty answer passes, so the tests show nothing.")
    return grade


async def _refuse(fault: str, desk: JobContext) -> Grade:
    raise BrokenEnvironment(fault)
