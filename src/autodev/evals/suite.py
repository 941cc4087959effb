"""What a benchmark has to offer."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol, TypeVar

from pydantic import BaseModel

from autodev.core.settings import Settings
from autodev.runs.batches.jobs import Desk, Grade
from autodev.runs.batches.results import Arm


class Task(BaseModel):
    """A row of a data set."""

    @property
    def name(self) -> str:
        raise NotImplementedError


Own = TypeVar("Own", bound=Task)


class Published(NamedTuple):
    source: str
    rates: dict[Arm, float]
    efficiency: dict[str, float]  # for each task


class Suite(Protocol[Own]):
    """It is pickled into each job."""

    name: str
    task: type[Own]
    public_data: str  # on the Hugging Face hub
    arms: tuple[Arm, ...]  # the agent, and what it is set beside
    defaults: Mapping[str, Any]  # fields of `Settings`
    published: Published
    setting: Mapping[str, Any]  # what else its results depend on

    def admit(self, task: Own, settings: Settings) -> None:
        """Raises `UsageError` for a task that could not be run or graded."""

    async def work(self, task: Own, settings: Settings, desk: Desk) -> Grade:
        """Makes the answer of `desk.result.arm`, and grades it."""
