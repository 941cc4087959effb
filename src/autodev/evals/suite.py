"""What a benchmark has to offer."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from autodev.batch.jobs import Grade, JobContext
from autodev.batch.results import Variant
from autodev.core.settings import Settings


class Task(BaseModel):
    """A row of a data set."""

    @property
    def name(self) -> str:
        raise NotImplementedError


TaskT = TypeVar("TaskT", bound=Task)


class Published(NamedTuple):
    source: str
    rates: dict[Variant, float]
    efficiency: dict[str, float]  # for each task


class Suite(Protocol[TaskT]):
    """It is pickled into each job."""

    name: str
    task: type[TaskT]
    public_data: str  # on the Hugging Face hub
    arms: tuple[Variant, ...]  # the agent, and what it is set beside
    defaults: Mapping[str, Any]  # fields of `Settings`
    published: Published
    setting: Mapping[str, Any]  # what else its results depend on

    def admit(self, task: TaskT, settings: Settings) -> None:
        """Raises `UsageError` for a task that could not be run or graded."""

    async def work(self, task: TaskT, settings: Settings, desk: JobContext) -> Grade:
        """Makes the answer of `desk.result.arm`, and grades it."""
