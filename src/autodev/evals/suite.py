"""What a benchmark implements: a `Task` for the rows of its data set, and a `Suite` that answers and grades one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import BaseModel

from autodev.batch.folder import ResultsFolder
from autodev.batch.jobs import Grade, JobContext
from autodev.batch.results import JobResult, Variant
from autodev.core.settings import Settings


class Task(BaseModel):
    """A row of a data set."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name that tells the task from the others in its data set."""


TaskT = TypeVar("TaskT", bound=Task)


class Published(NamedTuple):
    """The results that others have published for a benchmark, which a report shows beside its own."""

    source: str
    rates: dict[Variant, float]
    efficiency: dict[str, float]  # averages for one task


class Suite(ABC, Generic[TaskT]):
    """A benchmark. It is pickled into each job."""

    name: str
    task_class: type[TaskT]
    public_data: str  # the data set's name on the Hugging Face hub
    variants: tuple[Variant, ...]  # the agent, and then what it is compared with
    published: Published
    default_settings: Mapping[str, Any]  # fields of `Settings`
    parameters: Mapping[str, Any]  # its own flags that the results depend on

    def validate(self, task: TaskT, settings: Settings) -> None:
        """Raise `UsageError` for a task that could not be run or graded. By default, every task can."""

    @abstractmethod
    async def answer_and_grade(self, task: TaskT, settings: Settings, context: JobContext) -> Grade:
        """Produce the answer of the variant `context.result.arm`, and grade it.

        With --gold, every suite is asked for "gold", the data set's answer, and for "empty".
        """

    def export(self, results: Sequence[JobResult], model: str, folder: ResultsFolder) -> None:
        """Write the agent's results in the benchmark's own format, if it has one."""
