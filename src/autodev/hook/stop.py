"""Verifying what an agent changed since the prompt, and deciding whether to send it back to work."""

import asyncio
import os
import signal
import stat
from dataclasses import dataclass
from pathlib import Path

from autodev.conversation.stop import MAX_FEEDBACK_ROUNDS
from autodev.core.concurrency import cancel_once
from autodev.core.results import Evidence, StopReason, Verdict
from autodev.core.settings import Settings
from autodev.core.system import remove_folder
from autodev.core.text import join_limited, pluralize, truncate_middle
from autodev.hook.protocol import TIMEOUT_SECONDS, HookAnswer
from autodev.hook.respond import MESSAGE_PREFIX
from autodev.hook.turn import Turn, TurnFolder
from autodev.runs.base_rules import settings_from_base
from autodev.runs.changes import (
    NEWLY_IGNORED_NOTE,
    SUBMODULES_NOTE,
    BranchChange,
    CopiedChange,
    Note,
    is_at_or_under,
    set_aside_newly_ignored,
)
from autodev.runs.location import Location, locate_in
from autodev.runs.request import Observer, RunRequest
from autodev.runs.verify import verify_change
from autodev.store.record import RunRecord
from autodev.store.store import RunDirectory, Store
from autodev.verification.accept_flags import accept_command
from autodev.workspace.git.client import Git, as_lines
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.objects import Blob
from autodev.workspace.repository_copy import RepositoryCopy
from autodev.workspace.secrets import SecretFilter

# The program kills a hook at its timeout without a word, so the hook gives up first, and says so.
MAX_SECONDS = TIMEOUT_SECONDS - 30
_MAX_STORED_VERIFICATIONS = 50  # for each repository
_MAX_TESTS_EXPLAINED = 5
_MAX_MESSAGE_LENGTH = 1200
_MAX_REASON_LENGTH = 9000  # Claude Code and Codex cut what is over 10,000 characters
_MAX_NAME_LENGTH = 200


@dataclass(frozen=True)
class TurnChange:
    """The `ChangeSource` of a turn: the working tree against what it was at the prompt, whatever was committed."""

    turn: Turn
    saved: TurnFolder
    location: Location
    description = "the agent's changes since the prompt"
    summary_if_empty = "No file has changed since the prompt."

    def settings(self, request: RunRequest, scratch: Path, note: Note) -> Settings:
        # The agent can write an ignored file as well as any other, so that is no sign of the user's own rules.
        return settings_from_base(
            self.location.repository,
            os.fsencode(self.turn.rules),
            "the files at your prompt",
            request,
            scratch,
            note,
        )

    def copy(self, directory: RunDirectory, settings: Settings, note: Note) -> CopiedChange:
        repository = self.location.repository
        commit = self.turn.head or Git.of_user(repository).line("hash-object", "-t", "tree", "--stdin")
        since_head = BranchChange(BranchDiff(repository, base="HEAD", commit=commit, branch=""), self.location.folder)
        copy, tree = since_head.copy_with_all_ignored(directory, settings, note)
        copy.base = copy.trees.edited(copy.base, self._uncommitted_at_prompt(copy, tree, settings))
        change = CopiedChange(copy, tree)
        set_aside_newly_ignored(change, note, self.turn.began_at)
        return change

    def _uncommitted_at_prompt(self, copy: RepositoryCopy, tree: str, settings: Settings) -> dict[str, Blob | None]:
        """Return each file that was uncommitted at the prompt, as it was then, or None if it was deleted."""
        turn = self.turn
        secrets = SecretFilter(copy.repository, settings.hide)
        left_as_they_are = {*turn.not_copied, *(path for path in turn.untracked if secrets.hides(path))}
        left_as_they_are |= {path for path in turn.files if is_at_or_under(path, copy.snapshots.ignored)}
        changes = copy.trees.changes(copy.base, tree)
        entries = {change.path: change.new for change in changes if change.path in left_as_they_are}

        states = {path: state for path, state in turn.files.items() if path not in left_as_they_are}
        entries |= {path: None for path, state in states.items() if not state.mode}
        copied = [path for path, state in states.items() if state.mode]
        copies = as_lines(str(self.saved.copy_of(turn, path)) for path in copied)
        ids = copy.trees.git.line("hash-object", "-w", "--no-filters", "--stdin-paths", stdin=copies).split()
        for path, content_id in zip(copied, ids, strict=True):
            entries[path] = Blob(_git_mode(states[path].mode), content_id)
        return entries


def judge_turn(turn: Turn, saved: TurnFolder, store: Store) -> HookAnswer:
    """Verify the turn's changes, and return what to tell the agent and the user."""
    repository = Path(turn.repository)
    # The event's folder follows the agent's `cd`, so the checks start at the root instead.
    source = TurnChange(turn, saved, locate_in(repository, repository, store))
    record = asyncio.run(_verify_in_time(source, store))
    if record is None or record.ending.stop_reason is StopReason.INTERRUPTED:
        minutes = f"{MAX_SECONDS / 60:g} minutes"
        return HookAnswer.nothing_verified(
            f"The checks were interrupted, or took over {minutes}. Run `autodev verify`."
        )
    if record.ending.error:
        return HookAnswer.nothing_verified(record.ending.error)
    if not record.tree_range:
        remove_folder(record.directory.folder)
        notes = record.ending.judgement.evidence.notes
        if turn.times_sent_back or any(note.startswith(SUBMODULES_NOTE) for note in notes):
            return HookAnswer.nothing_verified(" ".join([source.summary_if_empty, *notes]))
        return HookAnswer()

    _delete_old_verifications(store, repository)
    answer = answer_for(record, turn)
    # This is saved before the answer is given. If it fails, the agent may stop, and so is never sent back for ever.
    saved.save(turn)
    return answer


def answer_for(record: RunRecord, turn: Turn) -> HookAnswer:
    """Send the agent back if it can improve on the verdict, and count that in `turn`. Otherwise tell the user."""
    judgement = record.ending.judgement
    evidence = judgement.evidence
    newly_ignored = [note for note in evidence.notes if note.startswith(NEWLY_IGNORED_NOTE)]
    verdict = " ".join([f"AutoDev: {judgement.verdict}.", judgement.summary, *newly_ignored])
    request = ""
    if turn.times_sent_back < MAX_FEEDBACK_ROUNDS:
        if judgement.verdict is Verdict.FAILED and evidence.broken:
            request = _describe_broken_tests(evidence)
        elif evidence.changed_tests and not turn.has_asked_about_tests:
            request = _describe_changed_tests(judgement.summary, evidence)
            turn.has_asked_about_tests = True
    if request:
        turn.times_sent_back += 1
        reason = truncate_middle(" ".join([MESSAGE_PREFIX, *newly_ignored, request]), _MAX_REASON_LENGTH)
        return HookAnswer(to_agent=reason)

    if record.exit_code == 0:
        return HookAnswer(to_user=verdict)
    next_step = f"Details: autodev show {record.id}"
    if accepting := accept_command(["autodev", "verify", "--run", record.id], evidence):
        next_step += f" | If the changed tests are right, accept them: {accepting}"
    return HookAnswer(to_user=f"{verdict} {next_step}")


def _describe_broken_tests(evidence: Evidence) -> str:
    parts = [f"With your changes, {pluralize(len(evidence.broken), 'failure')} appeared:"]
    for test in evidence.broken[:_MAX_TESTS_EXPLAINED]:
        message = truncate_middle(evidence.messages.get(test, ""), _MAX_MESSAGE_LENGTH)
        parts.append(f"FAILED {test[:_MAX_NAME_LENGTH]}\n{message}".rstrip())
    if others := evidence.broken[_MAX_TESTS_EXPLAINED:]:
        parts.append(f"Also failing: {join_limited(test[:_MAX_NAME_LENGTH] for test in others)}")
    parts.append("Fix the source. Change a test only if the user asked for the change of behaviour that it shows.")
    return "\n\n".join(parts)


def _describe_changed_tests(summary: str, evidence: Evidence) -> str:
    parts = [summary]
    for entry in [entry for entry in evidence.rewritten if entry.status != "accepted"][:_MAX_TESTS_EXPLAINED]:
        text = f"{entry.test[:_MAX_NAME_LENGTH]} does not pass as it was."
        if entry.old or entry.new:
            text += f"\nOld:\n{entry.old}\nNew:\n{entry.new}"
        parts.append(truncate_middle(text, _MAX_MESSAGE_LENGTH))
    parts.append(
        "If the user asked for this change of behaviour, keep it, say why, and stop again: the user will be told. "
        "Otherwise restore these tests, and fix the source."
    )
    return "\n\n".join(parts)


async def _verify_in_time(source: TurnChange, store: Store) -> RunRecord | None:
    """Verify the change, until a signal or the time limit ends that. None if it was ended before the checks began."""
    work = verify_change(source, RunRequest("", store=store), Observer(), someone_waits=True, kind="hook")
    task = asyncio.create_task(work)
    loop = asyncio.get_running_loop()
    loop.call_later(MAX_SECONDS, cancel_once, task)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, cancel_once, task)
    await asyncio.wait([task])
    return None if task.cancelled() else task.result()


def _delete_old_verifications(store: Store, repository: Path) -> None:
    """Keep only the hook's latest verifications, as it stores one for nearly every prompt."""
    of_hook = [run for run, started in store.runs(repository) if started.get("kind") == "hook"]
    for run in of_hook[_MAX_STORED_VERIFICATIONS:]:
        if not run.is_live() and not run.journal.exists():
            remove_folder(run.folder)


def _git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return stat.S_IFREG | (0o755 if mode & stat.S_IXUSR else 0o644)
