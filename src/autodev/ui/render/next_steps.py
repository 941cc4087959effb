"""The commands that a user may want next for a run. The terminal prints some of them, and the viewer shows them all."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from autodev.core.errors import AutoDevError
from autodev.core.events import stored_exam
from autodev.core.results import StopReason
from autodev.store.record import RunRecord
from autodev.verification.accept_flags import accept_command

# What must be added to `autodev resume RUN`, or it would stop again at once.
_FLAG_TO_RESUME = {StopReason.COST_LIMIT: "--max-cost", StopReason.TOKEN_LIMIT: "--max-tokens"}
_VALUE_TO_RESUME = {StopReason.COST_LIMIT: "USD", StopReason.TOKEN_LIMIT: "N", StopReason.GAVE_UP: "MESSAGE"}


@dataclass(frozen=True)
class NextStep:
    """A shell command, with a few words that say what it is for."""

    label: str
    command: str
    placeholder: str = ""  # names a last argument that only the user can give

    @property
    def line(self) -> str:
        """The step as the terminal prints it."""
        return f"{self.label + ':':8} {self.command} {self.placeholder}".rstrip()


def read_step(record: RunRecord) -> NextStep:
    return NextStep("Read it", _autodev("diff", record.id))


def apply_step(record: RunRecord, *flags: str) -> NextStep:
    return NextStep("Take it", _autodev("apply", record.id, *flags))


def resume_step(record: RunRecord) -> NextStep:
    """Return the command that goes on with a run which stopped before it had finished."""
    reason = record.ending.stop_reason
    flags = [_FLAG_TO_RESUME[reason]] if reason in _FLAG_TO_RESUME else []
    return NextStep("Go on", _autodev("resume", record.id, *flags), _VALUE_TO_RESUME.get(reason, ""))


def next_steps(record: RunRecord) -> list[NextStep]:
    """Return the commands that suit a run's kind and state, the likeliest first. Each works from any folder."""
    if record.started.kind == "examiner":
        return [NextStep("See the run that it tests", _autodev("show", record.started.compared))]
    reading = read_step(record) if record.tree_range else NextStep("Read it", _autodev("show", record.id))
    # A live run is locked, and the other commands need the repository.
    if record.ending.stop_reason is StopReason.RUNNING or not Path(record.started.repository).is_dir():
        return [reading]
    going_on = _verify_steps(record) if record.is_verification else _resume_steps(record)
    if record.exit_code == 0:
        return [*_apply_steps(record), *going_on, reading]
    return [*going_on, *_apply_steps(record), reading]


def _apply_steps(record: RunRecord) -> list[NextStep]:
    if record.is_from_image:
        return []
    in_repository = ("-C", record.started.repository)  # `apply` refuses to run from inside another repository
    if record.directory.journal.exists():
        undo = NextStep("Take it back", _autodev("apply", "--undo", record.id, *in_repository))
        if record.has_changed_since_apply:
            return [apply_step(record, *in_repository), undo]
        return [undo]
    if not record.tree_range or has_conflict_markers(record):
        return []
    with_tests = acceptance_steps(record, *in_repository)
    if record.verifies_users_files:
        return with_tests
    return [apply_step(record, *in_repository), *with_tests]


def acceptance_steps(record: RunRecord, *flags: str) -> list[NextStep]:
    """Return the command that takes the examiner's tests, if there are any."""
    exam = stored_exam(record.events)
    if not exam or not exam.tests:
        return []
    label = "Take the examiner's tests" if record.verifies_users_files else "Take it with the examiner's tests"
    return [NextStep(label, apply_step(record, "--with-acceptance", *flags).command)]


def has_conflict_markers(record: RunRecord) -> bool:
    """Whether a rebase has left markers in the patch, which `apply` refuses."""
    try:
        return bool(record.files_with_markers(record.tree))
    except AutoDevError:  # the files are lost, which `apply` explains
        return False


def _resume_steps(record: RunRecord) -> list[NextStep]:
    if record.ending.stop_reason is not StopReason.FINISHED:
        return [resume_step(record)]
    words = ["resume", record.id]
    if record.settings.goal == "review":  # its verdict is on the branch, which `resume` does not judge again
        return [NextStep("Ask the reviewer", _autodev(*words), placeholder="MESSAGE")]
    return [*_accept_steps(record, words), NextStep("Follow up", _autodev(*words), placeholder="MESSAGE")]


def _verify_steps(record: RunRecord) -> list[NextStep]:
    if not record.tree_range:
        return []
    words = ["verify", "--run", record.id]
    return [*_accept_steps(record, words), NextStep("Verify it again", _autodev(*words))]


def _accept_steps(record: RunRecord, words: list[str]) -> list[NextStep]:
    """Return the command `words` with the flags that accept the rewritten tests, if any can be accepted."""
    command = accept_command(["autodev", *words], record.ending.judgement.evidence)
    return [NextStep("Accept the changed tests", command)] if command else []


def _autodev(*words: str) -> str:
    return shlex.join(["autodev", *words])
