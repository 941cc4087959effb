"""`autodev apply --pr`, and the pull request's description."""

from collections.abc import Iterator

from autodev.core.text import clipped, counted, fence_for
from autodev.runs.github import issue_url_in
from autodev.runs.proposal import Proposal
from autodev.runs.record import Record
from autodev.ui.evidence import markdown
from autodev.ui.terminal import Line, emit, print_lines, printable

# GitHub takes a description of 65,536 characters.
_EVIDENCE_LENGTH, _QUOTE_LENGTH = 40_000, 4_000
_LEFT_OUT = (
    "The checks ran on files that differ from the commit, as with uncommitted work, which is not in this branch."
)


def propose(record: Record, branch: str | None) -> None:
    """Prints the pull request's URL, and all else on standard error."""
    proposal = Proposal(record, branch)
    notes = [_LEFT_OUT] * proposal.leaves_work_out()
    made = proposal.make("\n\n".join(_description(record, notes)))
    if made.is_new:
        done = f"Opened a draft pull request from {made.branch} into {made.base}."
    else:
        done = (
            f"Pushed the new work to {made.branch}." if made.was_pushed else "The pull request already has this work."
        )
    if made.was_pushed and (count := proposal.own_commits()):
        notes.append(f"The branch also holds {counted(count, 'commit')} of yours that you had not pushed.")
    if record.exit_code:
        notes.append(f"{_doubt(record)} {record.ending.judgement.summary}")
    print_lines([Line(done, "green"), *(Line(note, "yellow") for note in notes)], err=True)
    emit(printable(made.url))


def _doubt(record: Record) -> str:
    ending = record.ending
    if record.exit_code in (1, 3):
        return f"The run's verdict was {ending.judgement.verdict}."
    return f"The run did not finish ({ending.stop_reason.replace('_', ' ')})."


def _description(record: Record, notes: list[str]) -> Iterator[str]:
    if record.exit_code:
        yield f"> [!WARNING]\n> **{_doubt(record)}** Read the evidence before you merge."
    if issue := issue_url_in(record.started.objective):
        yield f"{'For' if record.exit_code else 'Closes'} {issue}"
    evidence = markdown(record)
    if len(evidence) > _EVIDENCE_LENGTH:
        # At a line's end, as half of a quotation would be markup.
        evidence = evidence[:_EVIDENCE_LENGTH].rpartition("\n")[0] + "\n\nThe rest is in `autodev show --markdown`."
    yield evidence
    yield from notes
    if not issue:
        yield f"### Objective\n\n{_quoted(record.started.objective)}"
    if record.ending.report:
        yield f"### The agent's own words, unchecked\n\n{_quoted(record.ending.report)}"
    yield f"Made by AutoDev, in run `{record.stored.id}`."


def _quoted(text: str) -> str:
    """In a code block, it can mention nobody, close no issue and load no image."""
    text = clipped(printable(text), _QUOTE_LENGTH)
    fence = fence_for(text)
    return f"{fence}text\n{text}\n{fence}"
