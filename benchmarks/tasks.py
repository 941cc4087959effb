"""SWE-bench tasks with recipes, built and graded as `autodev eval swebench` does. They are kept in the store."""

import asyncio
from collections.abc import Iterator
from pathlib import Path

from autodev.batch.task_file import read_rows
from autodev.core.settings import Settings
from autodev.evals.swebench import environment
from autodev.evals.swebench.grading import grade_in_copy
from autodev.evals.swebench.instance import Instance
from autodev.store.scratch import temporary_run
from autodev.store.store import Store

_SETTINGS = Settings(sandbox="bwrap")


def built_tasks(data: Path, only: list[str] | None) -> Iterator[tuple[Instance, Path]]:
    """Those whose id holds a text of `only`, each with its repository."""
    for task in (row.parsed(Instance) for row in read_rows(data / "tasks.jsonl")):
        if any(text in task.name for text in only or [""]):
            with temporary_run(Store.from_environment()) as run:
                repository = asyncio.run(environment.build(task, _SETTINGS, run.scratch, run.store))
            yield task, repository


def is_resolved(task: Instance, repository: Path, patch: str) -> bool:
    with temporary_run(Store.from_environment()) as run:
        return asyncio.run(grade_in_copy(task, patch, _SETTINGS, repository, run.scratch))[0].passed
