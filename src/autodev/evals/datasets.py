"""A data set's files, and its tasks."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from autodev.batch.task_file import Row, read_rows
from autodev.core.errors import AutoDevError, UsageError, require_extra
from autodev.evals.suite import TaskT

_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.jsonl)(?<!\.json)(?<!\.gz)(?<!\.parquet)")


@dataclass(frozen=True)
class DataSet(Generic[TaskT]):
    name: str
    files: tuple[Path, ...]
    task: type[TaskT]

    @classmethod
    def find(cls, data: str, split: str, task: type[TaskT]) -> "DataSet[TaskT]":
        """A file, or else a name on the hub. This blocks."""
        if not os.path.exists(data) and _HUB_NAME.fullmatch(data):
            return cls(data, _fetch(data, split), task)
        return cls(Path(data).name, (Path(data).expanduser().absolute(),), task)

    def rows(self) -> Iterator[Row]:
        return (row for file in self.files for row in read_rows(file))

    def count(self) -> int:
        """Every row is read, so that a bad one shows before anything is spent."""
        seen: set[str] = set()
        for row in self.rows():
            if (name := row.parsed(self.task).name) in seen:
                raise row.error(f'the task "{name}" is in the data twice. Remove one, or rename it.')
            seen.add(name)
        if not seen:
            raise UsageError(f"{self.name} holds no tasks. Check --data.")
        return len(seen)

    def tasks(self, chosen: range) -> Iterator[tuple[Row, TaskT]]:
        return ((row, row.parsed(self.task)) for number, row in enumerate(self.rows()) if number in chosen)


def _fetch(name: str, split: str) -> tuple[Path, ...]:
    """The hub's own cache keeps it, and serves it when there is no network."""
    require_extra("eval", f"Fetching {name}", "huggingface_hub", "pyarrow")
    from huggingface_hub import errors, snapshot_download, utils

    utils.disable_progress_bars()  # type: ignore[attr-defined]
    patterns = [f"{split}.parquet", f"{split}-*.parquet"]
    try:
        wanted = [*patterns, *(f"*/{pattern}" for pattern in patterns)]
        folder = Path(snapshot_download(name, repo_type="dataset", allow_patterns=wanted))
    except Exception as error:  # its HTTP library's too
        cause = str(error).strip().partition("\n")[0][:200]
        is_wrong = isinstance(error, errors.RepositoryNotFoundError | ValueError)
        raise (UsageError if is_wrong else AutoDevError)(
            f"{name} is no file, and cannot be fetched from the Hugging Face hub ({cause}). "
            "Check the name and the network, or give --data a JSONL or Parquet file."
        ) from None
    if not (files := sorted(file for pattern in patterns for file in folder.rglob(pattern))):
        raise UsageError(f'{name} has no Parquet files of a split "{split}". Check --split, or give --data a file.')
    return tuple(files)
