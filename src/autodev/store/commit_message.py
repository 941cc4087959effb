"""The message of the commit that holds a run's work: a short subject, the agents' summary, and the verdict."""

import textwrap

from autodev.core.escaping import escape_controls, one_line
from autodev.core.events import RunFinished
from autodev.core.results import StopReason
from autodev.core.text import truncate_end
from autodev.store.record import RunRecord

_LINE_WIDTH = 72
_MAX_REPORT_LENGTH = 2000
_MAX_REPORTS = 5


def commit_message(record: RunRecord, subject: str, *, lacks_uncommitted_work: bool) -> str:
    """Return a commit message for a run. With `lacks_uncommitted_work`, the checks ran on more than the commit holds.

    The agents' words are quoted, so that no line of theirs can pass for a verdict, a trailer or the start of a patch.
    """
    paragraphs = [subject, *map(_quoted, _reports(record))]
    ending = record.ending
    verdict = f"AutoDev's verdict: {ending.judgement.verdict}. {one_line(ending.judgement.summary)}"
    if ending.stop_reason is not StopReason.FINISHED:
        verdict += f" The run did not finish ({ending.stop_reason.replace('_', ' ')})."
    if lacks_uncommitted_work:
        verdict += " The run's files also held uncommitted work, which this commit lacks."
    paragraphs.append("\n".join(_wrap(verdict, _LINE_WIDTH)))
    return "\n\n".join(paragraphs) + "\n"


def _reports(record: RunRecord) -> list[str]:
    """Return the agents' final messages: the first, which is about the objective, and those of the last follow-ups."""
    endings = (event for event in record.events if isinstance(event, RunFinished))
    reports = list(dict.fromkeys(ending.report.strip() for ending in endings if ending.report.strip()))
    return reports[:1] + reports[1:][-(_MAX_REPORTS - 1) :]


def _quoted(report: str) -> str:
    text = escape_controls(truncate_end(report, _MAX_REPORT_LENGTH).replace("\r\n", "\n"))
    lines = []
    for line in text.split("\n"):
        lines += _wrap(line, _LINE_WIDTH - len("> ")) or [""]
    return "\n".join(f"> {line}".rstrip() for line in lines)


def _wrap(line: str, width: int) -> list[str]:
    """Break a line at its spaces only, so that a path or a test's name stays whole."""
    return textwrap.wrap(line, width, break_long_words=False, break_on_hyphens=False)
