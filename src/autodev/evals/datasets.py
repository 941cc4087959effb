"""Finding a data set, in a file or on the Hugging Face hub, and reading its tasks."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from autodev.batch.task_file import TaskRow, read_rows
from autodev.core.errors import AutoDevError, UsageError, require_extra
from autodev.evals.suite import TaskT

# OWNER/NAME, unless it ends like the name of a data file.
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.jsonl)(?<!\.json)(?<!\.gz)(?<!\.parquet)")


@dataclass(frozen=True)
class DataSet(Generic[TaskT]):
    """The files of a data set. They are read again at each use, so that the tasks are never all in memory."""

    name: str
    files: tuple[Path, ...]
    task_class: type[TaskT]

    @classmethod
    def find(cls, data: str, split: str, task_class: type[TaskT]) -> "DataSet[TaskT]":
        """Return the data set in the file `data`, or else download the one of that name. This blocks."""
        if not os.path.exists(data) and _HUB_NAME.fullmatch(data):
            return cls(data, _download(data, split), task_class)
        return cls(Path(data).name, (Path(data).expanduser().absolute(),), task_class)

    def count(self) -> int:
        """Count the tasks. This validates every row, so that a bad one shows before anything is spent."""
        names: set[str] = set()
        for row in self._rows():
            name = row.parsed(self.task_class).name
            if name in names:
                raise row.error(f'the task "{name}" is in the data twice. Remove one, or rename it.')
            names.add(name)
        if not names:
            raise UsageError(f"{self.name} holds no tasks. Check --data.")
        return len(names)

    def tasks(self, indexes: range) -> Iterator[tuple[TaskRow, TaskT]]:
        """Yield the tasks at `indexes`, each with its row."""
        for index, row in enumerate(self._rows()):
            if index in indexes:
                yield row, row.parsed(self.task_class)

    def _rows(self) -> Iterator[TaskRow]:
        for file in self.files:
            yield from read_rows(file)


def _download(name: str, split: str) -> tuple[Path, ...]:
    """Return the Parquet files of a split. The hub's cache keeps them, and serves them when there is no network."""
    require_extra("eval", f"Fetching {name}", "huggingface_hub", "pyarrow")
    from huggingface_hub import errors, snapshot_download, utils

    utils.disable_progress_bars()  # type: ignore[attr-defined]
    patterns = [f"{split}.parquet", f"{split}-*.parquet"]
    in_any_folder = patterns + [f"*/{pattern}" for pattern in patterns]
    try:
        folder = Path(snapshot_download(name, repo_type="dataset", allow_patterns=in_any_folder))
    except Exception as error:  # the errors of its HTTP library too
        cause = str(error).strip().partition("\n")[0][:200]
        is_wrong_name = isinstance(error, errors.RepositoryNotFoundError | ValueError)
        error_class = UsageError if is_wrong_name else AutoDevError
        raise error_class(
            f"{name} is no file, and cannot be fetched from the Hugging Face hub ({cause}). "
            "Check the name and the network, or give --data a JSONL or Parquet file."
        ) from None
    files = sorted(file for pattern in patterns for file in folder.rglob(pattern))
    if not files:
        raise UsageError(f'{name} has no Parquet files of a split "{split}". Check --split, or give --data a file.')
    return tuple(files)
