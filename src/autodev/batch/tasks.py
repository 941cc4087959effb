"""`autodev batch`: running a file of the user's objectives, each in a repository."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints

from autodev.batch import archives
from autodev.batch.dispatch import BatchObserver, BatchOptions, Dispatcher
from autodev.batch.folder import default_folder, digest_of, open_results_folder, safe_file_name
from autodev.batch.jobs import Grade, Job, JobContext
from autodev.batch.results import JobKey, JobResult, StatusCounts
from autodev.batch.task_file import read_rows
from autodev.core.concurrency import run_in_thread
from autodev.core.errors import AutoDevError, UsageError
from autodev.core.results import StopReason, exit_code
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.runs.location import refuse_unsafe_repository
from autodev.runs.request import OBJECTIVE_BYTES, RunRequest
from autodev.runs.settings import layered_settings, with_model
from autodev.verification.checks import validate_check
from autodev.workspace.git.client import Git
from autodev.workspace.git.repository import find_repository

Text = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=OBJECTIVE_BYTES, pattern="^[^\0]*$")
]
_GIT_URL = re.compile(r"(https?|ssh|git|file)://|[\w.-]+@[\w.-]+:")
# A system error, a usage error, a limit, a failed patch, an unverified one, and success.
_EXIT_CODES_WORST_FIRST = (5, 2, 4, 1, 3, 0)
_IGNORE_EVERYTHING = b"# The results of `autodev batch`.\n*\n"


class TaskEntry(BaseModel):
    """One task, as the user wrote it in the file."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    objective: Text
    repo: Text = Field(".", validation_alias=AliasChoices("repo", "repository"))
    id: Text | None = None
    ref: Text | None = None
    checks: Annotated[list[Text], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []


@dataclass(frozen=True)
class _TaskLocation:
    """Where a task runs, and the settings that the rules and the flags give there."""

    repository: Path
    folder: Path  # relative to the repository
    settings: Settings


@dataclass(frozen=True)
class _BatchTask:
    """A task that has been validated and is ready to run."""

    key: JobKey
    objective: str
    repository: Path
    folder: Path  # relative to the repository
    settings: Settings


async def run_batch(
    path: Path, request: RunRequest, options: BatchOptions, observer: BatchObserver
) -> tuple[dict[str, Any], int]:
    """Run each task in the file that has no final result yet. Return the report and the exit code."""
    model_flags = [request.overrides.get(name) for name in ("model", "base_url", "preset")]
    out = options.out or default_folder(request.store, "batch", [path.resolve(), request.config, model_flags])
    loader = _TaskLoader(path, request, options, observer)
    await run_in_thread(loader.validate)
    if any(out.resolve().is_relative_to(repository) for repository in loader.repositories):
        _hide_from_git(out)

    with open_results_folder(out.resolve(), {"suite": "batch"}) as folder:
        observer.begin(folder, "agent", (folder.find(task.key) for task in loader.tasks()))
        jobs = (_make_job(task, options) for task in loader.tasks() if not folder.find(task.key).is_final)
        dispatcher = Dispatcher(folder, options.for_model(loader.model), observer, request.store)
        early_stop = await dispatcher.run_jobs(jobs)

        results = []
        rows = []
        for task in loader.tasks():
            result = folder.find(task.key)
            results.append(result)
            rows.append({"objective": task.objective[:1000], "repository": str(task.repository), **asdict(result)})
        report = {"suite": "batch", **asdict(StatusCounts.of(results)), **folder.summary(early_stop), "results": rows}
        folder.write_report(report)
    return report, exit_code(early_stop.reason) if early_stop else _worst_exit_code(results)


def _hide_from_git(out: Path) -> None:
    """Make git ignore a results folder in a task's repository, or each task would find the results among its files."""
    gitignore = out / ".gitignore"
    if gitignore.is_file() and gitignore.read_bytes() == _IGNORE_EVERYTHING:
        return
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise UsageError(f"{out} is in a task's repository, and holds other files. Give --out a new folder.")
    out.mkdir(parents=True, exist_ok=True)
    gitignore.write_bytes(_IGNORE_EVERYTHING)


def _worst_exit_code(results: Iterable[JobResult]) -> int:
    """Return the worst of the tasks' exit codes. A task that did not get to its end counts as a system error."""
    codes = set()
    for result in results:
        if result.status in ("passed", "failed", "error") and result.exit_code is not None:
            codes.add(result.exit_code)
        else:
            codes.add(exit_code(StopReason.SYSTEM_ERROR))
    return min(codes, key=_EXIT_CODES_WORST_FIRST.index)


class _TaskLoader:
    """Reads the file's tasks, and finds or clones the repository of each."""

    def __init__(self, path: Path, request: RunRequest, options: BatchOptions, observer: BatchObserver) -> None:
        self.model = ""  # known once a task has been read
        self._path = path
        self._request = request
        self._options = options
        self._observer = observer
        self._locations: dict[tuple[str, str | None], _TaskLocation] = {}  # by "repo" and "ref"
        self._valid_checks: set[str] = set()

    @property
    def repositories(self) -> set[Path]:
        """The repositories of the tasks that have been read."""
        return {location.repository for location in self._locations.values()}

    def validate(self) -> None:
        """Read every row, so that a bad one shows before anything is spent. This blocks."""
        count = sum(1 for _ in self.tasks())
        if not count:
            raise UsageError(f'{self._path} holds no tasks. Give each an "objective" and a "repo".')

    def tasks(self) -> Iterator[_BatchTask]:
        """Yield the tasks. Each call reads the file again, so that a large one is never held in memory."""
        digests: dict[str, str] = {}  # by the task's name
        for row in read_rows(self._path):
            entry = row.parsed(TaskEntry)
            try:
                location = self._locate(entry)
                for check in set(entry.checks) - self._valid_checks:
                    validate_check(check)
                    self._valid_checks.add(check)
            except UsageError as error:
                raise row.error(str(error)) from None

            digest = digest_of([entry.objective, location.repository / location.folder, entry.checks])
            name = entry.id or _default_name(location.repository, digest, digests)
            if name in digests:
                raise row.error(f'the task "{name}" is in the file twice. Give each its own "id".')
            digests[name] = digest
            settings = replace(location.settings, checks=tuple(entry.checks) or location.settings.checks)
            yield _BatchTask(JobKey(name, digest), entry.objective, location.repository, location.folder, settings)

    def _locate(self, entry: TaskEntry) -> _TaskLocation:
        """Find an entry's repository and work out its settings, once for all the entries that name it."""
        key = (entry.repo, entry.ref)
        if key not in self._locations:
            directory = self._find_directory(entry)
            repository = find_repository(directory)
            refuse_unsafe_repository(repository, self._request.store)
            settings = with_model(layered_settings(repository, self._request, lambda _: None), self._observer.note)
            self._options.validate(settings)
            if self._options.cluster:
                archives.paths_to_send(repository, settings.hide)  # refuses a repository that is too large
            self.model = settings.model
            self._locations[key] = _TaskLocation(repository, directory.relative_to(repository), settings)
        return self._locations[key]

    def _find_directory(self, entry: TaskEntry) -> Path:
        if _GIT_URL.match(entry.repo):
            return self._clone(entry.repo, entry.ref)
        if entry.ref:
            raise UsageError('"ref" goes with a URL. A folder is taken as it is, so check the branch out there.')
        directory = (self._path.parent / Path(entry.repo).expanduser()).resolve()
        if not directory.is_dir():
            raise UsageError(f'{directory} is not a folder. "repo" is a git URL, or a path from this file\'s folder.')
        return directory

    def _clone(self, url: str, ref: str | None) -> Path:
        """Return this batch's clone of a URL. The clone is kept, so that its runs can be applied or resumed."""
        last_part = re.split("[/:]", url.rstrip("/"))[-1]
        name = safe_file_name(last_part.removesuffix(".git").lower())
        target = self._request.store.clones / digest_of([url, ref, self._path.resolve(), self._options.out]) / name
        if target.exists():
            return target

        self._observer.note(f"Cloning {name}")
        remove_folder(target.parent)
        target.parent.mkdir(0o700, parents=True)
        unfinished = target.with_name("part")
        unfinished.mkdir()
        git = Git.of_user(unfinished)
        try:
            git("clone", "--quiet", "--", url, ".")
            if ref:
                # A branch has only its remote name in a new clone. A tag or a commit goes by `ref` itself.
                commit = git.optional("rev-parse", "--verify", f"origin/{ref}") or ref
                git("switch", "--quiet", "--detach", "--", commit)
        except AutoDevError as error:
            raise UsageError(f'{error}\nCheck "repo" and "ref", and that `git clone` works.') from None
        unfinished.rename(target)
        return target


def _default_name(repository: Path, digest: str, digests: dict[str, str]) -> str:
    """Name a task by its content and not by its position, so that adding a task does not rename the others."""
    name = f"{safe_file_name(repository.name.lower())[:30]}-{digest[:6]}"
    if digests.get(name, digest) != digest:
        # Among thousands of tasks, two digests may start alike.
        return name + digest[6:]
    return name


def _make_job(task: _BatchTask, options: BatchOptions) -> Job:
    """Return a task's job. For a cluster, the job carries the repository's files."""
    archive = None
    if options.cluster:
        try:
            archive = archives.pack_repository(task.repository, task.settings.hide)
        except (UsageError, OSError) as error:
            return Job(task.key, partial(_fail, str(error)))
    return Job(task.key, partial(_run_task, task, archive))


async def _fail(reason: str, context: JobContext) -> Grade:
    """The work of a job that could not be prepared. Its error is stored like any other, and the batch goes on."""
    raise AutoDevError(reason)


async def _run_task(task: _BatchTask, archive: bytes | None, context: JobContext) -> Grade:
    """Run the agent on a task. The task passes if the run exits 0."""
    repository = task.repository
    if archive:
        repository = context.scratch / "sent" / repository.name
        await run_in_thread(archives.unpack_repository, archive, repository)
    record = await context.run_agent(repository / task.folder, task.objective, task.settings)
    return Grade(passed=record.exit_code == 0, reason=record.ending.error or record.ending.judgement.summary)
