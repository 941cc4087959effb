"""What `autodev apply --pr` does: write the description of a pull request, publish it, and report on it."""

from collections.abc import Iterator

from autodev.core.escaping import escape_controls, markdown_block, one_line
from autodev.core.text import pluralize, truncate_middle
from autodev.github.issues import issue_url_in
from autodev.github.pull_requests import PullRequestPublisher
from autodev.store.record import RunRecord
from autodev.ui.render.evidence import has_finished, markdown
from autodev.ui.render.terminal import emit, print_line

# Together these stay under the 65,536 characters that GitHub takes.
_MAX_EVIDENCE_LENGTH = 40_000
_MAX_QUOTE_LENGTH = 4_000
_WORK_LEFT_OUT = (
    "The checks ran on files that differ from the commit, as with uncommitted work, which is not in this branch."
)


def open_pull_request(record: RunRecord, branch: str | None) -> None:
    """Open or update the run's pull request. Its URL goes to standard output, and all else to standard error."""
    publisher = PullRequestPublisher(record, branch)
    notes = [_WORK_LEFT_OUT] if publisher.leaves_work_out() else []
    pull_request = publisher.publish("\n\n".join(_description(record, notes)))
    if pull_request.is_new:
        outcome = f"Opened a draft pull request from {pull_request.branch} into {pull_request.base}."
    elif pull_request.was_pushed:
        outcome = f"Pushed the new work to {pull_request.branch}."
    else:
        outcome = "The pull request already has this work."
    if pull_request.was_pushed and (count := publisher.count_unpushed_commits()):
        notes.append(f"The branch also holds {pluralize(count, 'commit')} of yours that you had not pushed.")
    if record.exit_code != 0:
        notes.append(f"{_warning(record)} {one_line(record.ending.judgement.summary)}")
    print_line(outcome, "green", err=True)
    for note in notes:
        print_line(note, "yellow", err=True)
    emit(escape_controls(pull_request.url))


def _description(record: RunRecord, notes: list[str]) -> Iterator[str]:
    """Make the blocks of Markdown that describe the pull request."""
    if record.exit_code != 0:
        yield f"> [!WARNING]\n> **{_warning(record)}** Read the evidence before you merge."
    issue_url = issue_url_in(record.started.objective)
    if issue_url:
        yield f"Closes {issue_url}" if record.exit_code == 0 else f"For {issue_url}"
    evidence = markdown(record)
    if len(evidence) > _MAX_EVIDENCE_LENGTH:
        # It is cut at the end of a line, as half of a quotation would be markup.
        evidence = evidence[:_MAX_EVIDENCE_LENGTH].rpartition("\n")[0]
        evidence += "\n\nThe rest is in `autodev show --markdown`."
    yield evidence
    yield from notes
    if not issue_url:
        yield f"### Objective\n\n{_code_block(record.started.objective)}"
    if record.ending.report:
        yield f"### The agent's own words, unchecked\n\n{_code_block(record.ending.report)}"
    yield f"Made by AutoDev, in run `{record.id}`."


def _warning(record: RunRecord) -> str:
    """Say why a run did not exit 0."""
    if has_finished(record):
        return f"The run's verdict was {record.ending.judgement.verdict}."
    return f"The run did not finish ({record.ending.stop_reason.replace('_', ' ')})."


def _code_block(text: str) -> str:
    """Put text in a code block, where it can mention nobody, close no issue and load no image."""
    return markdown_block(truncate_middle(escape_controls(text), _MAX_QUOTE_LENGTH))
