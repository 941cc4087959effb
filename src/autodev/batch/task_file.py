"""Reading a file of tasks, a row at a time, so that an error names its line."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from autodev.config.yaml_file import MAX_BYTES, YamlFile
from autodev.core.errors import UsageError, describe_invalid_fields, require_extra
from autodev.core.text import join_limited, suggestion

_MAX_ROWS = 100_000
_MAX_LINE_CHARACTERS = 32 * 2**20
_PARQUET_BATCH_ROWS = 16
ModelT = TypeVar("ModelT", bound=BaseModel)


class TaskRow(NamedTuple):
    """One task's raw data, and where in the file it stands."""

    location: str  # such as "tasks.yaml:3"
    data: Any

    def error(self, problem: str) -> UsageError:
        """Return an error that names this row."""
        return UsageError(f"{self.location}: {problem}")

    def parsed(self, model: type[ModelT]) -> ModelT:
        """Validate the row as a `model`. A key whose value is null counts as absent."""
        if not isinstance(self.data, dict):
            required = [field.alias or name for name, field in model.model_fields.items() if field.is_required()]
            raise self.error(f"a task must be a set of keys, with {join_limited(required)}.")
        try:
            return model.model_validate({key: value for key, value in self.data.items() if value is not None})
        except ValidationError as error:
            raise self.error(_explain(error, model)) from None


def _explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Say what is wrong with a row. An unknown key comes first, as a misspelt key also leaves one missing."""
    details = error.errors()
    for detail in details:
        if detail["type"] == "extra_forbidden":
            key = str(detail["loc"][0])
            known = model.model_fields
            return f'unknown key "{key}".{suggestion(key, known)} The keys are: {join_limited(known)}.'
    if details[0]["type"] == "missing":
        return f'"{details[0]["loc"][0]}" is missing. Add it, or check that this is the right file.'
    return describe_invalid_fields(error)


def read_rows(path: Path) -> Iterator[TaskRow]:
    """Yield the rows of a Parquet or YAML file, by its suffix. Any other file is JSON Lines, which may be gzipped."""
    readers = {".parquet": _read_parquet, ".yaml": _read_yaml, ".yml": _read_yaml}
    read = readers.get(path.suffix.lower(), _read_json_lines)
    try:
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a plain file. Give the file of tasks itself.")
        for number, row in enumerate(read(path), 1):
            if number > _MAX_ROWS:
                raise row.error(f"there are over {_MAX_ROWS:,} tasks. Split the file.")
            yield row
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}. Check the path, and that the file is whole.") from None


def _read_json_lines(path: Path) -> Iterator[TaskRow]:
    open_file: Any = gzip.open if path.suffix.lower() == ".gz" else open
    # With surrogateescape, a byte that is not UTF-8 raises only in `line.encode()`, where its line is known.
    with open_file(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
        lines = iter(lambda: file.readline(_MAX_LINE_CHARACTERS + 1), "")
        for number, line in enumerate(lines, 1):
            row = TaskRow(f"{path}:{number}", None)
            if len(line) > _MAX_LINE_CHARACTERS:
                raise row.error(f"the line is over {_MAX_LINE_CHARACTERS >> 20} MB. Put one task on each line.")
            try:
                if line.encode().strip():
                    yield TaskRow(row.location, json.loads(line))
            except UnicodeError:
                raise row.error("this is not UTF-8 text. Save the file as UTF-8.") from None
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "nested too deep")
                raise row.error(f"this is not valid JSON ({cause}). Put one whole object on each line.") from None


def _read_yaml(path: Path) -> Iterator[TaskRow]:
    with path.open("rb") as file:
        document = YamlFile.parse(str(path), file.read(MAX_BYTES + 1), "Use JSON Lines for so many tasks.")
    if not isinstance(document.data, list | None):
        raise document.error(1, 'the file must be a list of tasks. Start each with "- ".')
    for index, data in enumerate(document.data or ()):
        yield TaskRow(f"{path}:{document.line((index,))}", data)


def _read_parquet(path: Path) -> Iterator[TaskRow]:
    require_extra("eval", "Reading Parquet", "pyarrow")
    import pyarrow.parquet

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(_PARQUET_BATCH_ROWS)
        records = (record for batch in batches for record in batch.to_pylist())
        for number, data in enumerate(records, 1):
            yield TaskRow(f"{path}, row {number}", data)
    except pyarrow.ArrowInvalid as error:
        raise UsageError(f"{path} is not a whole Parquet file ({error}). Download it again.") from None
