"""A batch's folder, which is its only state. docs/batches.md describes the files."""

import fcntl
import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from autodev.batch.jobs import JobOutput
from autodev.batch.results import JobKey, JobResult, UsageDelta
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.results import StopReason
from autodev.core.usage import UsageTracker
from autodev.store.log_file import line_writer
from autodev.store.store import Store

FORMAT_VERSION = 1
_SUFFIXES = {"patch": ".diff", "log": ".jsonl", "reply": ".md", "grading": ".log"}
_OWN_NAMES = ("results.jsonl", "spending.jsonl", "report.json", "report.html", "predictions.jsonl", "tasks")
_RESULTS, _PAYMENTS = "results.jsonl", "spending.jsonl"


def digest_of(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:12]


def file_name(task: str) -> str:
    """One that no other task has, also where the file system ignores case."""
    plain = re.sub(r"[^a-z0-9_.-]+", "-", task.lower()).strip(".-")[:80]
    return plain if plain == task else f"{plain}-{digest_of(task)[:6]}".lstrip("-")


def default_folder(kind: str, command: object) -> Path:
    """The same for the same command, so that running it again goes on where it stopped."""
    return Store.from_environment().home / "batches" / f"{kind}-{digest_of(command)}"


class ResultsFolder:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self.folder = folder
        self.spending = UsageTracker()
        self._write_result = stack.enter_context(line_writer(folder / _RESULTS))
        self._write_payment = stack.enter_context(line_writer(folder / _PAYMENTS))
        self._results, self._file = TypeAdapter(JobResult), stack.enter_context((folder / _RESULTS).open("rb"))
        # Only where each is, so that memory does not grow with the results. A later one replaces an earlier.
        self._places = {result.identity: place for place, result in _read(folder / _RESULTS, self._results)}
        for _, payment in _read(folder / _PAYMENTS, TypeAdapter(UsageDelta)):
            self.spending.add(payment.usage, payment.unpriced, payment.priced_usd)

    def find(self, identity: JobKey) -> JobResult:
        if (place := self._places.get(identity)) is None:
            return JobResult(**asdict(identity), status="not_run")
        self._file.seek(place)
        return self._results.validate_python(json.loads(self._file.readline()))

    def read(self, result: JobResult, kind: str) -> bytes | None:
        path = self.folder / result.files.get(kind, "")
        return path.read_bytes() if path.is_file() else None

    def answer_of(self, result: JobResult) -> JobOutput | None:
        """An agent's patch that is paid for, and lacks only its grade."""
        patch = self.read(result, "patch") if result.is_answered else None
        return None if patch is None else JobOutput(result, {"patch": patch})

    def store(self, done: JobOutput) -> JobResult:
        result = done.result
        stem = f"tasks/{file_name(result.task)}/{result.arm}" + f"-{result.sample}" * (result.sample > 1)
        result = replace(result, files=result.files | {kind: stem + _SUFFIXES[kind] for kind in done.files})
        for kind, content in done.files.items():
            (path := self.folder / result.files[kind]).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        place = (self.folder / _RESULTS).stat().st_size
        self._write_result(json.dumps(asdict(result)))
        self._places[result.identity] = place
        return result

    def pay(self, spent: UsageDelta) -> None:
        """Apart from the results, as a job that is lost has cost money too."""
        if spent.usage.tokens:
            self.spending.add(spent.usage, spent.unpriced, spent.priced_usd)
            self._write_payment(json.dumps(asdict(spent)))

    def summary(self, halt: AutoDevError | None) -> dict[str, Any]:
        """The keys that every report has."""
        return {
            "format": FORMAT_VERSION,
            "stop_reason": halt.reason if halt else StopReason.FINISHED,
            "error": halt and str(halt),
            "usage": asdict(self.spending.usage),
            "cost_usd": self.spending.cost_usd,
            "out": str(self.folder),
        }

    def write_report(self, report: Mapping[str, Any]) -> None:
        with (self.folder / "report.json").open("w") as file:
            json.dump(report, file, indent=1, default=asdict)


@contextmanager
def open_results_folder(folder: Path, setup: Mapping[str, Any]) -> Iterator[ResultsFolder]:
    """`setup` is what must stay the same for the results to belong together."""
    manifest = folder / "batch.json"
    if not manifest.exists() and (taken := [name for name in _OWN_NAMES if (folder / name).exists()]):
        raise UsageError(f"{folder} holds a {taken[0]} that is not AutoDev's. Choose another folder with --out.")
    with ExitStack() as stack:
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            file = stack.enter_context(manifest.open("a+", encoding="utf-8"))
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UsageError(f"Another process is at work in {folder}. Wait for it, or give another --out.") from None
        except OSError as error:
            raise UsageError(f"Cannot keep results in {folder}: {error.strerror}. Give another --out.") from None
        file.seek(0)
        if (merged := _merged(manifest, stored := file.read(), setup)) != stored:
            file.truncate(0)
            print(merged, end="", file=file, flush=True)
        yield ResultsFolder(folder, stack)


def _merged(manifest: Path, stored: str, setup: Mapping[str, Any]) -> str:
    now = {"format": FORMAT_VERSION} | json.loads(json.dumps(setup))
    try:
        before = json.loads(stored) if stored else now
        if before["format"] > FORMAT_VERSION:
            raise UsageError(f"{manifest} was written by a newer AutoDev. Upgrade to open it.")
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{manifest} is not AutoDev's, or is damaged. Give another --out.") from None
    for key, value in now.items():
        if before.get(key, value) != value:
            was = f", {json.dumps(before[key])}" * (not isinstance(value, list | dict))
            raise UsageError(
                f'The results in {manifest.parent} have another "{key}"{was}. Keep to that, or give another --out.'
            )
    return json.dumps(before | now, indent=2) + "\n"


def _read(path: Path, adapter: TypeAdapter[Any]) -> Iterator[tuple[int, Any]]:
    place = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield place, adapter.validate_python(json.loads(line))
            except ValueError:
                raise UsageError(f"{path}:{number} is damaged. Restore or remove that line.") from None
            place += len(line)
