"""Running transactions on a repository: one at a time, again if a file changes meanwhile, and with clear errors."""

import fcntl
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from autodev.core.errors import AutoDevError, ConflictError, DiskFullError, UsageError, is_full_disk
from autodev.core.escaping import one_line
from autodev.core.text import join_limited
from autodev.workspace.apply.files import FileChanged
from autodev.workspace.apply.plan import PlanFile, may_be_half_patched
from autodev.workspace.apply.transaction import Settlement, Transaction, Writes, signals_blocked
from autodev.workspace.git.merge import Edit

LOCK_WAIT_SECONDS = 60
RETRY_SECONDS = (0, 0.02, 0.1, 0.3)  # the wait before each attempt
_LOCK_POLL_SECONDS = 0.02
_NOTHING_CHANGED = "Nothing was changed."
_NEXT_COMMAND = "The next `autodev apply` or `autodev apply --undo`"


@contextmanager
def locked(repository: Path) -> Iterator[None]:
    """Wait until no other apply or undo is at work. The lock is on the folder itself, and dies with its process."""
    try:
        descriptor = os.open(repository, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise UsageError(
            f"Cannot open the run's repository, {repository}: {error.strerror}. "
            "For another checkout, pipe `autodev diff` to `git apply`."
        ) from None
    try:
        deadline = time.monotonic() + LOCK_WAIT_SECONDS
        while not _try_lock(descriptor):
            if time.monotonic() >= deadline:
                raise ConflictError(
                    f"Another apply or undo is at work in {repository}. {_NOTHING_CHANGED} Try again when it has ended."
                )
            time.sleep(_LOCK_POLL_SECONDS)
        yield
    finally:
        os.close(descriptor)


def settle_interrupted(repository: Path) -> Settlement | None:
    """Finish or roll back the transaction that an earlier command left, if any. The caller holds the lock."""
    plan_file = PlanFile(repository)
    plan = plan_file.read()
    if not plan:
        plan_file.remove()
        return None
    with signals_blocked():
        return _settle(Transaction(repository, plan_file, plan), repository, plan.journal_file)


def refuse_if_half_patched(repository: Path) -> None:
    """Refuse to start from files that an interrupted apply or undo left partly changed. Wait for one that is live."""
    if not may_be_half_patched(repository):
        return
    with locked(repository):
        if not may_be_half_patched(repository):
            return
        plan = PlanFile(repository).read()
    if plan:
        action = "undo" if plan.is_undo else "apply"
        run = plan.journal_file.parent.name
        raise UsageError(
            f"An {action} of run {run} was interrupted, so the files in {repository} may hold a part of its patch. "
            f"First run `autodev apply {run}` to get all of it, or `autodev apply --undo {run}` to get none."
        )


def write(repository: Path, journal_file: Path, prepare: Callable[[], Writes | None]) -> dict[str, Edit]:
    """Make the writes that `prepare` derives from the user's files, and return them. The caller holds the lock."""
    changed = ""
    for seconds in RETRY_SECONDS:
        time.sleep(seconds)
        try:
            try:
                writes = prepare()
            except OSError as error:
                raise _explain(error, "read", repository, journal_file, _NOTHING_CHANGED) from None
            if not writes:
                return {}
            _write_once(repository, journal_file, writes)
            return writes.edits
        except FileChanged as error:
            changed = one_line(str(error))
        except OSError as error:
            raise _explain(error, "write", repository, journal_file, _NOTHING_CHANGED) from None
    raise ConflictError(
        f"Another program keeps changing {changed}, or has it open for writing. {_NOTHING_CHANGED} "
        "Stop that program or let it finish, and try again."
    )


def _write_once(repository: Path, journal_file: Path, writes: Writes) -> None:
    transaction = Transaction.of(repository, journal_file, writes)
    with signals_blocked():
        try:
            transaction.attempt(writes)
        finally:
            _settle(transaction, repository, journal_file)


def _settle(transaction: Transaction, repository: Path, journal_file: Path) -> Settlement:
    """Settle a transaction. Raise an error if that fails, or leaves the user something to merge by hand."""
    try:
        settlement = transaction.settle()
    except OSError as error:
        if transaction.is_committed():
            state = f"All of your files were changed, but cleaning up failed. {_NEXT_COMMAND} finishes it."
        else:
            state = f"Your files may be partly changed. {_NEXT_COMMAND} first rolls that back."
        raise _explain(error, "write", repository, journal_file, state) from None
    if settlement.saves or settlement.not_restored:
        raise ConflictError(_describe_leftovers(settlement))
    return settlement


def _describe_leftovers(settlement: Settlement) -> str:
    action = "undo" if settlement.plan.is_undo else "apply"
    ending = "was completed" if settlement.is_committed else "was rolled back"
    sentences = [f"The {action} {ending}, but some files were changed by another program before it ended."]
    if settlement.not_restored:
        sentences.append(
            f"These are as that program left them, and may hold the {action}'s change: "
            f"{join_limited(settlement.not_restored)}."
        )
        if settlement.plan.backups.exists():
            sentences.append(f"Their earlier versions are in {settlement.plan.backups}.")
    # Every one is named, as each may be the only copy of a save.
    sentences += [f"Another version of {path} is in {save}." for path, save in settlement.saves]
    return one_line(" ".join([*sentences, "Compare them, and keep what you need."]))


def _explain(error: OSError, verb: str, repository: Path, journal_file: Path, state: str) -> AutoDevError:
    """Return an error that names the cause, the state of the user's files, and the next step."""
    path = Path(os.fsdecode(error.filename or tempfile.gettempdir()))  # only git's scratch files have no name here
    if not is_full_disk(error):
        shown = path.relative_to(repository) if repository in path.parents else path
        return ConflictError(
            f"Cannot {verb} {one_line(str(shown))}: {error.strerror}. {state} Fix that, and try again."
        )
    if path.is_relative_to(journal_file.parent):
        return DiskFullError(
            f"The disk that holds AutoDev's runs, {journal_file.parent.parent}, is full. {state} "
            "Free some space there, and try again. `autodev runs --prune` may help."
        )
    location = f"the repository, {repository}," if path.is_relative_to(repository) else path
    return DiskFullError(f"The disk that holds {location} is full. {state} Free some space there, and try again.")


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
