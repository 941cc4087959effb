"""Reading a file of tasks, a row at a time, so that an error names its line."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from autodev.config.yaml_file import MAX_BYTES, YamlFile
from autodev.core.errors import UsageError, require_extra
from autodev.core.text import join_limited, suggestion

MOST_ROWS = 100_000
_LINE_CHARACTERS = 32 * 2**20
_ROWS_AT_ONCE = 16
Model = TypeVar("Model", bound=BaseModel)


class Row(NamedTuple):
    place: str
    data: Any

    def error(self, problem: str) -> UsageError:
        return UsageError(f"{self.place}: {problem}")

    def parsed(self, model: type[Model]) -> Model:
        if not isinstance(self.data, dict):
            needed = [field.alias or name for name, field in model.model_fields.items() if field.is_required()]
            raise self.error(f"a task must be a set of keys, with {join_limited(needed)}.")
        try:
            return model.model_validate({key: value for key, value in self.data.items() if value is not None})
        except ValidationError as error:
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key, said = "".join(map(str, fault["loc"][:1])), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            known = model.model_fields
            raise self.error(f'unknown key "{key}".{suggestion(key, known)} The keys are: {join_limited(known)}.')
        if fault["type"] == "missing":
            raise self.error(f'"{key}" is missing. Add it, or check that this is the right file.')
        raise self.error(f'"{key}" is not valid: {said.rstrip(".")}.' if key else said)


def read_rows(path: Path) -> Iterator[Row]:
    readers = {".parquet": _parquet, ".yaml": _yaml, ".yml": _yaml}
    try:
        if not path.is_file() and path.exists():
            raise UsageError(f"{path} is not a plain file. Give the file of tasks itself.")
        for number, row in enumerate(readers.get(path.suffix.lower(), _json_lines)(path), 1):
            if number > MOST_ROWS:
                raise row.error(f"there are over {MOST_ROWS:,} tasks. Split the file.")
            yield row
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {path}: {cause}. Check the path, and that the file is whole.") from None


def _json_lines(path: Path) -> Iterator[Row]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LINE_CHARACTERS + 1), ""), 1):
            row = Row(f"{path}:{number}", None)
            if len(line) > _LINE_CHARACTERS:
                raise row.error(f"the line is over {_LINE_CHARACTERS >> 20} MB. Put one task on each line.")
            try:
                if line.encode().strip():
                    yield row._replace(data=json.loads(line))
            except UnicodeError:
                raise row.error("this is not UTF-8 text. Save the file as UTF-8.") from None
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "nested too deep")
                raise row.error(f"this is not valid JSON ({cause}). Put one whole object on each line.") from None


def _yaml(path: Path) -> Iterator[Row]:
    with path.open("rb") as file:
        document = YamlFile.parse(str(path), file.read(MAX_BYTES + 1), "Use JSON Lines for so many tasks.")
    if not isinstance(document.data, list | None):
        raise document.error(1, 'the file must be a list of tasks. Start each with "- ".')
    for number, data in enumerate(document.data or ()):
        yield Row(f"{path}:{document.line((number,))}", data)


def _parquet(path: Path) -> Iterator[Row]:
    require_extra("eval", "Reading Parquet", "pyarrow")
    import pyarrow.parquet

    try:
        rows = (
            row for part in pyarrow.parquet.ParquetFile(path).iter_batches(_ROWS_AT_ONCE) for row in part.to_pylist()
        )
        yield from (Row(f"{path}, row {number}", data) for number, data in enumerate(rows, 1))
    except pyarrow.ArrowInvalid as error:
        raise UsageError(f"{path} is not a whole Parquet file ({error}). Download it again.") from None
