"""A judgement's evidence, for a person: in the terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from autodev.core.results import AttemptRank, CheckRun, Evidence, TargetCoverage
from autodev.core.text import fence_for, pluralize
from autodev.store.record import RunRecord
from autodev.ui.render.terminal import Line, escape_controls
from autodev.verification.feedback import format_test_counts

_IN_TERMINAL, _IN_MARKDOWN = 8, 50
_NAME_LENGTH = 300
# Each list: its label in the terminal, its colour, and its heading in Markdown.
_LISTS = {
    "broken": ("broken", "red", "Broken"),
    "fixed": ("fixed", "green", "Fixed"),
    "still_failing": ("failing", "yellow", "Failing before the patch too"),
    "changed_tests": ("read", "yellow", "Changed tests, for a person to read"),
    "flaky": ("flaky", "yellow", "Flaky, and counted for neither side"),
    "passing_before": ("idle", "", "New tests that pass on the old source too"),
    "scratch_files": ("scratch", "yellow", "Files that look like scratch work"),
}
_REMARKS = {
    "changed_tests": "a changed test or its set-up",
    "passing_before": "new, and passes on the old source too",
    "scratch_files": "looks like scratch work",
}
_UNBUILT = "it merely did not build or import before"


def evidence_lines(evidence: Evidence) -> Iterator[Line]:
    def row(label: str, text: str, style: str = "") -> Line:
        return Line(f"  {label:9} {one_line(text)}", style)

    for check in evidence.checks:
        yield row("check", f"{check.command}: {check_result(check.before)} before, {check_result(check.after)} after")
    for field, (label, style, _) in _LISTS.items():
        names = getattr(evidence, field)
        for name in names[:_IN_TERMINAL]:
            remark = _remark(field, name, evidence) or _REMARKS.get(field)
            yield row(label, name[:_NAME_LENGTH] + (f" ({remark})" if remark else ""), style)
        if len(names) > _IN_TERMINAL:
            yield row(label, f"and {len(names) - _IN_TERMINAL:,} more", style)
    for path, lines in list(evidence.lines_not_run.items())[:_IN_TERMINAL]:
        yield row("not run", f"{path}: {_ranges(lines)} (changed, and no test ran it)", "yellow")
    for target in evidence.targets:
        yield row("target", f"{target.name}: {_coverage(target)}", "" if target.called else "yellow")
    yield from (row("note", note, "dim") for note in evidence.notes)


def ranking_lines(standings: Sequence[AttemptRank], own_id: str) -> Iterator[Line]:
    if standings:
        yield Line(f"{'ATTEMPT':9}{'RUN':24}{'VERDICT':12}{'BROKEN':8}{'FIXED':7}{'LINES':7}RANKED HERE AS", "bold")
    for s in standings:
        model = f" ({s.model})" * (len({other.model for other in standings}) > 1)
        cells = f"{s.attempt:<9}{s.run_id:24}{s.verdict:12}{s.broken:<8}{s.fixed:<7}{s.changed_lines:<7}"
        yield Line(f"{cells}{s.reason}{model}", "" if s.run_id == own_id else "dim")


def markdown(record: RunRecord) -> str:
    return escape_controls("\n\n".join(_blocks(record)))


def one_line(text: str) -> str:
    return text.replace("\n", "\\n")


def _blocks(record: RunRecord) -> Iterator[str]:
    ending = record.ending
    judgement, evidence = ending.judgement, ending.judgement.evidence
    yield f"## AutoDev's verdict: {judgement.verdict}"
    yield _prose(judgement.summary)
    if ending.error or record.exit_code not in (0, 1, 3):
        yield f"The run did not finish: {_prose(ending.error or ending.stop_reason)}"
    if evidence.checks:
        cells = (
            (_code(c.command).replace("|", "\\|"), check_result(c.before), check_result(c.after))
            for c in evidence.checks
        )
        yield "\n".join(["| Check | Before | After |", "|---|---|---|", *(f"| {' | '.join(row)} |" for row in cells)])
    for field, (_, _, heading) in _LISTS.items():
        names = getattr(evidence, field)
        items = [
            _code(name) + (f": {_UNBUILT}" * bool(_remark(field, name, evidence))) for name in names[:_IN_MARKDOWN]
        ]
        yield from _section(heading, items, len(names))
    missed = [f"{_code(path)}: {_ranges(lines)}" for path, lines in evidence.lines_not_run.items()]
    yield from _section("Changed lines that no test ran", missed)
    yield from _section("Targets", [f"{_code(target.name)}: {_coverage(target)}" for target in evidence.targets])
    yield from _section("Files", [_code(change.path) for change in record.changes()])
    ranks = (f"Attempt {s.attempt}, {_code(s.model)}, {s.verdict}: {s.reason}" for s in record.ranking)
    yield from _section("Attempts, the best first", list(ranks))
    yield from _section("Notes", [_prose(note) for note in evidence.notes])


def _section(heading: str, items: Sequence[str], total: int = 0) -> Iterator[str]:
    if items:
        rest = max(total, len(items)) - _IN_MARKDOWN
        yield f"### {heading}"
        yield "\n".join(f"- {item}" for item in [*items[:_IN_MARKDOWN], *[f"and {rest:,} more"] * (rest > 0)])


def _code(text: str) -> str:
    text = one_line(text[:_NAME_LENGTH])
    fence = fence_for(text, min_length=1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def _prose(text: str) -> str:
    """What is quoted stays code, and nothing else is markup, a link or a mention."""
    parts = re.split(r"(?<!`)`([^`]+)`(?!`)|(\S*(?:[@#]|://|www\.)\S*)", one_line(text))
    escaped = (
        _code(part) if n % 3 else re.sub(r"[\\`*_\[\]<>&~|$]", r"\\\g<0>", part) for n, part in enumerate(parts) if part
    )
    return "".join(escaped)


def _remark(field: str, name: str, evidence: Evidence) -> str:
    return _UNBUILT if field == "fixed" and name in evidence.unbuilt_before else ""


def check_result(run: CheckRun) -> str:
    status = run.status.replace("_", " ")
    if not run.tests:
        return status
    return (
        format_test_counts(run)
        if run.passed or (run.status == "failed" and "failed" in run.tests)
        else f"{status} ({format_test_counts(run)})"
    )


def _coverage(target: TargetCoverage) -> str:
    before, after = (f"{run / max(target.statements, 1):.0%}" for run in (target.run_before, target.run_after))
    calls = "a new test calls it" if target.called else "no new test calls it"
    return f"{calls}; coverage {before} before, {after} after, of {pluralize(target.statements, 'statement')}"


def _ranges(lines: Sequence[int]) -> str:
    runs = [[line for _, line in run] for _, run in groupby(enumerate(lines), lambda pair: pair[1] - pair[0])]
    shown = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs[:20])
    return f"line{'s' * (len(lines) > 1)} {shown}{' and more' * (len(runs) > 20)}"
