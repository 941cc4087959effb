"""Moving a run onto the user's files as they are, for `resume --rebase`.

This only stores git objects. The run has moved once its log has the `Rebased` event, and is unchanged until then.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from autodev.config.loading import load_prompt
from autodev.core.errors import UsageError
from autodev.core.escaping import one_line
from autodev.core.events import Origin, Rebased
from autodev.core.results import VerdictResult
from autodev.core.system import remove_folder
from autodev.core.text import join_limited, replace_surrogates
from autodev.store.apply import obstacle_to_rebase
from autodev.store.record import RunRecord
from autodev.workspace.apply.writer import refuse_if_half_patched
from autodev.workspace.git.client import GitError
from autodev.workspace.git.merge_trees import TreeMerge, merge_trees
from autodev.workspace.git.objects import Change
from autodev.workspace.repository_copy import RepositoryCopy

NOTHING_TO_REBASE_ONTO = "Your files have not changed since the run copied them, so there is nothing to rebase onto."
_MAX_PATHS_FOR_AGENT = 50


def prepare_rebase(record: RunRecord, hide: Sequence[str]) -> Rebased | None:
    """Merge the run's patch with the user's files. Return the event for the log, or None if they have not changed.

    This blocks. The caller holds the run's lock, and has given it a scratch folder.
    """
    if obstacle := obstacle_to_rebase(record):
        raise UsageError(obstacle)
    refuse_if_half_patched(record.repository)
    record.changes()  # this raises a clear error if the run's files are lost
    origin = _store_users_files(record, hide)
    if origin == record.origin:
        return None

    trees = record.trees
    if not trees.is_complete([record.base, record.tree]):
        raise UsageError(
            f"{record.repository} has lost files that run {record.id} started from, so it cannot be rebased. "
            "Take its patch with `autodev apply`, or start a new run."
        )
    merge = merge_trees(trees, base=record.base, user=origin.tree, agent=record.tree)
    if record.tree_range and merge.tree == origin.tree and not merge.conflicts:
        raise UsageError(f"Your files already hold the patch of run {record.id}, so there is nothing to rebase.")
    trees.keep_patch(origin.tree, merge.tree)
    record.directory.sync()  # after a power cut, the log must not name a base that never reached the disk
    return Rebased(
        step=len(record.replies),
        origin=origin,
        earlier_tree=record.tree,
        tree=merge.tree,
        conflicts=merge.conflicts,
        text=replace_surrogates(_message_for_agents(record, origin, merge)),
    )


def with_conflict_notes(record: RunRecord, tree: str, result: VerdictResult) -> VerdictResult:
    """Add notes to the verdict on `tree` for each conflict that ended with one side's work left out. This blocks.

    A binary file or a deleted one has no markers, so the checks pass even if the agent never dealt with its conflict.
    """
    if not any(rebase.conflicts for rebase in record.rebases):
        return result
    patch = {change.path: change for change in record.trees.changes(record.base, tree)}
    notes = []
    earlier_base = record.started.origin.tree
    for rebase in record.rebases:
        with suppress(GitError):  # git may have pruned an earlier base since
            notes += _conflict_notes(record, rebase, earlier_base, patch)
        earlier_base = rebase.origin.tree
    return replace(result, evidence=replace(result.evidence, notes=(*notes, *result.evidence.notes)))


def _conflict_notes(record: RunRecord, rebase: Rebased, earlier_base: str, patch: Mapping[str, Change]) -> list[str]:
    """Describe the conflicts of one rebase in which today's `patch` drops the agent's change or undoes a deletion."""
    dropped = []
    restored = []
    for earlier in record.trees.changes(earlier_base, rebase.earlier_tree):
        if earlier.path not in rebase.conflicts:
            continue
        change = patch.get(earlier.path)
        if change is None:
            dropped.append(earlier.path)
        elif earlier.old and not change.old:
            restored.append(earlier.path)
    notes = []
    if dropped:
        notes.append(
            f"After a conflict, the patch lacks the agent's earlier changes to {join_limited(dropped)}. "
            f"To get them in a new run: autodev rewind {record.id} --to {rebase.step}"
        )
    if restored:
        notes.append(f"After a conflict, the patch brings back {join_limited(restored)}, which you deleted or moved.")
    return [replace_surrogates(note) for note in notes]


def _store_users_files(record: RunRecord, hide: Sequence[str]) -> Origin:
    """Store the user's files among the run's snapshots, without their secrets, exactly as a new run would."""
    repository = record.repository
    folder = record.started.folder
    if not (repository / folder).is_dir():
        raise UsageError(f"The run works in {repository / folder}, which is gone. Put it back, or start a new run.")
    scratch = record.directory.scratch / "rebase"
    try:
        return RepositoryCopy(repository, folder, record.trees, scratch, hide, find_base=lambda tree: tree).origin
    finally:
        remove_folder(scratch)


def _message_for_agents(record: RunRecord, origin: Origin, merge: TreeMerge) -> str:
    changed = [one_line(change.path) for change in record.trees.changes(record.base, origin.tree)]
    paragraphs = [load_prompt("rebased", changed=join_limited(changed, _MAX_PATHS_FOR_AGENT) or "none")]
    if merge.conflicts:
        conflicts = [f"- {one_line(message)}" for message in merge.messages[:_MAX_PATHS_FOR_AGENT]]
        if len(merge.messages) > _MAX_PATHS_FOR_AGENT:
            conflicts.append(f"- and {len(merge.messages) - _MAX_PATHS_FOR_AGENT:,} more")
        paragraphs.append(load_prompt("conflicts", conflicts="\n".join(conflicts), earlier_tree=record.tree))
    return "\n\n".join(paragraphs)
