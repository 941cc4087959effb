"""`autodev batch`: a user's own objectives, each in a repository."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from autodev.batch import archives
from autodev.batch.dispatch import BatchObserver, BatchOptions, Dispatcher
from autodev.batch.folder import default_folder, digest_of, file_name, open_results_folder
from autodev.batch.jobs import Grade, Job, JobContext
from autodev.batch.results import JobKey, JobResult, StatusCounts
from autodev.batch.task_file import read_rows
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.results import exit_code
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.runs.location import refuse_unsafe_repository
from autodev.runs.request import OBJECTIVE_BYTES, RunRequest
from autodev.runs.settings import layered_settings, with_model
from autodev.store.store import Store
from autodev.verification.checks import validate_check
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import find_repository

Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=OBJECTIVE_BYTES, pattern="^[^\0]*$")
]
_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
_WORST_FIRST = (5, 2, 4, 1, 3, 0)


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    objective: Text
    repo: Text = Field(".", validation_alias=AliasChoices("repo", "repository"))
    id: Text | None = None
    ref: Text | None = None
    checks: Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []


@dataclass(frozen=True)
class _Task:
    identity: JobKey
    objective: str
    repository: Path
    folder: Path  # within it
    settings: Settings


def _hide_from_git(out: Path) -> None:
    """Or each task would find the results among its files."""
    marker, rule = out / ".gitignore", "# The results of `autodev batch`.\n*\n"
    if marker.is_file() and marker.read_bytes() == rule.encode():
        return
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is in a task's repository, and holds other files. Give --out a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    marker.write_text(rule)


async def run_batch(
    path: Path, options: RunRequest, scale: BatchOptions, watcher: BatchObserver
) -> tuple[dict[str, Any], int]:
    """Returns the report and the exit code."""
    chosen = [options.overrides.get(name) for name in ("model", "base_url", "preset")]
    out = scale.out or default_folder("batch", [path.resolve(), options.config, chosen])
    planner = _Planner(path, options, scale, watcher)
    await run_in_thread(planner.validate)
    if any(out.resolve().is_relative_to(repository) for repository in planner.repositories):
        _hide_from_git(out)
    with open_results_folder(out.resolve(), {"suite": "batch"}) as ledger:

        def results() -> Iterator[tuple[_Task, JobResult]]:
            return ((task, ledger.find(task.identity)) for task in planner.tasks())

        watcher.begin(ledger, "agent", (result for _, result in results()))
        jobs = (_job(task, scale) for task, result in results() if not result.is_final)
        halt = await Dispatcher(ledger, scale.workers_for(planner.model), watcher).run_jobs(jobs)
        rows = [_row(task, result) for task, result in results()]
        tally = StatusCounts.of(result for _, result in results())
        report = {"suite": "batch", **asdict(tally), **ledger.summary(halt), "results": rows}
        ledger.write_report(report)
    codes = {row["exit_code"] if row["status"] in ("passed", "failed", "error") else None for row in rows}
    return report, exit_code(halt.reason) if halt else min(
        (5 if code is None else code for code in codes), key=_WORST_FIRST.index
    )


def _row(task: _Task, result: JobResult) -> dict[str, Any]:
    return {"objective": task.objective[:1000], "repository": str(task.repository), **asdict(result)}


class _Planner:
    def __init__(self, path: Path, options: RunRequest, scale: BatchOptions, watcher: BatchObserver) -> None:
        self.model = ""
        self._path, self._options, self._scale, self._watcher = path, options, scale, watcher
        self._places: dict[tuple[str, str | None], tuple[Path, Path, Settings]] = {}
        self._checks: set[str] = set()

    @property
    def repositories(self) -> set[Path]:
        return {repository for repository, _, _ in self._places.values()}

    def validate(self) -> None:
        """Reads every row, so that a bad one shows before anything is spent. This blocks."""
        if not sum(1 for _ in self.tasks()):
            raise UsageError(f'{self._path} holds no tasks. Give each an "objective" and a "repo".')

    def tasks(self) -> Iterator[_Task]:
        digests: dict[str, str] = {}
        for row in read_rows(self._path):
            entry = row.parsed(Entry)
            try:
                repository, folder, settings = self._locate(entry)
                for check in set(entry.checks) - self._checks:
                    validate_check(check)
                    self._checks.add(check)
            except UsageError as error:
                raise row.error(str(error)) from None
            digest = digest_of([entry.objective, repository / folder, entry.checks])
            # Not its place in the file, so that adding a task does not rename the others.
            name = entry.id or f"{file_name(repository.name.lower())[:30]}-{digest[:6]}"
            if not entry.id and digests.get(name, digest) != digest:
                name += digest[6:]  # among thousands of tasks, two share so short a start
            if name in digests:
                raise row.error(f'the task "{name}" is in the file twice. Give each its own "id".')
            digests[name] = digest
            own = replace(settings, checks=tuple(entry.checks) or settings.checks)
            yield _Task(JobKey(name, digest), entry.objective, repository, folder, own)

    def _locate(self, entry: Entry) -> tuple[Path, Path, Settings]:
        if (key := (entry.repo, entry.ref)) not in self._places:
            if _URL.match(entry.repo):
                directory = self._clone(entry.repo, entry.ref)
            elif entry.ref:
                raise UsageError('"ref" goes with a URL. A folder is taken as it is, so check the branch out there.')
            elif not (directory := (self._path.parent / Path(entry.repo).expanduser()).resolve()).is_dir():
                raise UsageError(
                    f'{directory} is not a folder. "repo" is a git URL, or a path from this file\'s folder.'
                )
            repository = find_repository(directory)
            refuse_unsafe_repository(repository, self._options.store)
            settings = with_model(layered_settings(repository, self._options, lambda _: None), self._watcher.note)
            self._scale.admit(settings)
            if self._scale.cluster:
                archives.contents_of(repository, settings.hide)
            self.model = settings.model
            self._places[key] = repository, directory.relative_to(repository), settings
        return self._places[key]

    def _clone(self, url: str, ref: str | None) -> Path:
        """It stays, so that its runs can be applied or resumed. Each batch has its own."""
        name = file_name(re.split("[/:]", url.rstrip("/"))[-1].removesuffix(".git").lower())
        target = Store.from_environment().clones / digest_of([url, ref, self._path.resolve(), self._scale.out]) / name
        if not target.exists():
            self._watcher.note(f"Cloning {name}")
            remove_folder(target.parent)
            target.parent.mkdir(0o700, parents=True)
            (staged := target.with_name("part")).mkdir()
            git = Git.of_user(staged)
            try:
                git("clone", "--quiet", "--", url, ".")
                if ref:
                    git(
                        "switch",
                        "--quiet",
                        "--detach",
                        "--",
                        git.optional("rev-parse", "--verify", f"origin/{ref}") or ref,
                    )
            except AutoDevError as error:
                raise UsageError(f'{error}\nCheck "repo" and "ref", and that `git clone` works.') from None
            staged.rename(target)
        return target


def _job(task: _Task, scale: BatchOptions) -> Job:
    try:
        parcel = archives.pack_repository(task.repository, task.settings.hide) if scale.cluster else None
    except (UsageError, OSError) as error:
        return Job(task.identity, partial(_fail, str(error)))
    return Job(task.identity, partial(_work, task, parcel))


async def _fail(why: str, desk: JobContext) -> Grade:
    raise AutoDevError(why)


async def _work(task: _Task, parcel: bytes | None, desk: JobContext) -> Grade:
    repository = task.repository
    if parcel:
        await run_in_thread(archives.unpack_repository, parcel, repository := desk.scratch / "sent" / repository.name)
    ending = (record := await desk.run_agent(repository / task.folder, task.objective, task.settings)).ending
    return Grade(not record.exit_code, ending.error or ending.judgement.summary)
