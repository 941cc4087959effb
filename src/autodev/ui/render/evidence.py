"""The evidence behind a verdict, as lines for a terminal and as Markdown for a pull request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from autodev.core.escaping import markdown_block, markdown_code, markdown_row, markdown_text, one_line
from autodev.core.results import AttemptRank, CheckResult, CheckRun, Evidence, TargetCoverage
from autodev.core.text import join_limited, pluralize, truncate_end
from autodev.store.record import RunRecord
from autodev.ui.render.acceptance import acceptance_blocks, acceptance_lines
from autodev.ui.render.changed_tests import rewritten_lines, rewritten_table
from autodev.ui.render.terminal import Line, labelled
from autodev.verification.failure_text import cause_lines
from autodev.verification.feedback import format_test_counts

_MAX_ITEMS_IN_TERMINAL = 8
_MAX_ITEMS_IN_MARKDOWN = 50
_MAX_NAME_LENGTH = 300
_MAX_LINE_RANGES = 20
_MAX_MESSAGE_LINES = 3
_MAX_MESSAGE_LINE_LENGTH = 200
_MAX_MESSAGES_IN_MARKDOWN = 10
_UNBUILT = "it merely did not build or import before"
_EXIT_CODES_OF_A_FINISHED_RUN = (0, 1, 3)


@dataclass(frozen=True)
class _NameList:
    """How one list of tests or files in `Evidence` is shown."""

    field: str
    label: str  # in the terminal
    style: str
    heading: str  # in Markdown
    remark: str = ""  # after each name, in the terminal


_NAME_LISTS = (
    _NameList("broken", "broken", "red", "Broken"),
    _NameList("fixed", "fixed", "green", "Fixed"),
    _NameList("still_failing", "failing", "yellow", "Failing, and not known to pass without the patch"),
    _NameList("changed_tests", "read", "yellow", "Changed tests, for a person to read", "a changed test or its set-up"),
    _NameList("flaky", "flaky", "yellow", "Flaky, and counted for neither side"),
    _NameList(
        "passing_before",
        "idle",
        "",
        "New tests that pass on the old source too",
        "new, and passes on the old source too",
    ),
    _NameList("scratch_files", "scratch", "yellow", "Files that look like scratch work", "looks like scratch work"),
)


def evidence_lines(evidence: Evidence) -> Iterator[Line]:
    """Describe the evidence for a terminal, with a label at the start of each line."""
    if evidence.leading_note:
        yield labelled("note", evidence.leading_note, "yellow")
    for check in evidence.checks:
        before = describe_check_run(check.before)
        after = describe_check_run(check.after)
        yield labelled("check", f"{check.command}: {before} before, {after} after")
    for name_list in _NAME_LISTS:
        yield from _name_lines(name_list, evidence)
    if evidence.acceptance:
        yield from acceptance_lines(evidence.acceptance)
    for finding in evidence.lint_findings[:_MAX_ITEMS_IN_TERMINAL]:
        yield labelled("lint", truncate_end(finding, _MAX_NAME_LENGTH), "yellow")
    if len(evidence.lint_findings) > _MAX_ITEMS_IN_TERMINAL:
        yield labelled("lint", f"and {len(evidence.lint_findings) - _MAX_ITEMS_IN_TERMINAL:,} more", "yellow")
    for entry in evidence.not_run:
        if entry.kind != "file":
            yield labelled("not run", f"{entry.name}: {entry.reason}", "yellow")
    if files := [entry.name for entry in evidence.not_run if entry.kind == "file"]:
        yield labelled("not run", join_limited(files, 3), "yellow")
    for path, lines in list(evidence.lines_not_run.items())[:_MAX_ITEMS_IN_TERMINAL]:
        yield labelled("not run", f"{path}: {_describe_lines(lines)} (changed, and no test ran it)", "yellow")
    for target in evidence.targets:
        yield labelled("target", f"{target.name}: {_describe_coverage(target)}", "" if target.called else "yellow")
    for note in evidence.notes:
        if note != evidence.leading_note:
            yield labelled("note", note, "dim")


def _name_lines(name_list: _NameList, evidence: Evidence) -> Iterator[Line]:
    """Describe one list of tests or files for a terminal. Under a failing test comes the reason why it fails."""
    names = getattr(evidence, name_list.field)
    if name_list.field == "changed_tests":
        yield from rewritten_lines(evidence.rewritten)
        shown = {entry.test for entry in evidence.rewritten}
        names = [name for name in names if name not in shown]
    for name in names[:_MAX_ITEMS_IN_TERMINAL]:
        text = name[:_MAX_NAME_LENGTH]
        if _only_began_to_build(name, name_list, evidence):
            text += f" ({_UNBUILT})"
        elif name_list.remark:
            text += f" ({name_list.remark})"
        yield labelled(name_list.label, text, name_list.style)
        if name_list.field in ("broken", "still_failing"):
            for line in key_lines(evidence.messages.get(name, "")):
                yield labelled("", f"| {line}", "dim")
    if len(names) > _MAX_ITEMS_IN_TERMINAL:
        yield labelled(name_list.label, f"and {len(names) - _MAX_ITEMS_IN_TERMINAL:,} more", name_list.style)


def key_lines(message: str) -> list[str]:
    """Return the few lines of a test's message that most likely say why it fails."""
    return [truncate_end(line, _MAX_MESSAGE_LINE_LENGTH) for line in cause_lines(message)[:_MAX_MESSAGE_LINES]]


def ranking_lines(ranking: Sequence[AttemptRank], run_id: str) -> Iterator[Line]:
    """Make a table of the attempts, in which all but the run `run_id` are dim."""
    if not ranking:
        return
    yield Line(f"{'ATTEMPT':9}{'RUN':24}{'VERDICT':12}{'BROKEN':8}{'FIXED':7}{'LINES':7}RANKED HERE AS", "bold")
    has_several_models = len({rank.model for rank in ranking}) > 1
    for rank in ranking:
        text = f"{rank.attempt:<9}{rank.run_id:24}{rank.verdict:12}"
        text += f"{rank.broken:<8}{rank.fixed:<7}{rank.changed_lines:<7}{rank.reason}"
        if has_several_models:
            text += f" ({rank.model})"
        yield Line(one_line(text), "" if rank.run_id == run_id else "dim")


def describe_check_run(run: CheckRun) -> str:
    """Return a check's test counts, with its status wherever the counts do not explain that."""
    status = run.status.replace("_", " ")
    if not run.tests:
        return status
    counts = format_test_counts(run)
    if run.passed or (run.status == "failed" and "failed" in run.tests):
        return counts
    return f"{status} ({counts})"


def has_finished(record: RunRecord) -> bool:
    """Whether the run's exit code comes from its verdict, and not from a limit or an error."""
    return record.exit_code in _EXIT_CODES_OF_A_FINISHED_RUN


def markdown(record: RunRecord) -> str:
    """Return a run's verdict and evidence as Markdown, in which no name or message can be markup."""
    return "\n\n".join(_markdown_blocks(record))


def _markdown_blocks(record: RunRecord) -> Iterator[str]:
    ending = record.ending
    evidence = ending.judgement.evidence
    yield f"## AutoDev's verdict: {ending.judgement.verdict}"
    yield markdown_text(ending.judgement.summary)
    if ending.error or not has_finished(record):
        yield f"The run did not finish: {markdown_text(ending.error or ending.stop_reason)}"
    if evidence.leading_note:
        yield markdown_text(evidence.leading_note)
    if evidence.checks:
        yield _checks_table(evidence.checks)
    for name_list in _NAME_LISTS:
        names = getattr(evidence, name_list.field)
        items = []
        for name in names[:_MAX_ITEMS_IN_MARKDOWN]:
            remark = f": {_UNBUILT}" if _only_began_to_build(name, name_list, evidence) else ""
            items.append(_as_code(name) + remark)
        yield from _section(name_list.heading, items, total=len(names))
    if evidence.rewritten:
        yield "### Original tests that fail with the change"
        yield rewritten_table(evidence.rewritten)
    yield from _messages(evidence)
    if evidence.acceptance:
        yield from acceptance_blocks(evidence.acceptance)
    yield from _section("New lint findings", [_as_code(finding) for finding in evidence.lint_findings])
    left_out = [f"{_as_code(entry.name)}: {markdown_text(entry.reason)}" for entry in evidence.not_run]
    yield from _section("Left out of the verdict", left_out)
    not_run = [f"{_as_code(path)}: {_describe_lines(lines)}" for path, lines in evidence.lines_not_run.items()]
    yield from _section("Changed lines that no test ran", not_run)
    targets = [f"{_as_code(target.name)}: {_describe_coverage(target)}" for target in evidence.targets]
    yield from _section("Targets", targets)
    yield from _section("Files", [_as_code(change.path) for change in record.changes()])
    ranks = [
        f"Attempt {rank.attempt}, {_as_code(rank.model)}, {rank.verdict}: {rank.reason}" for rank in record.ranking
    ]
    yield from _section("Attempts, the best first", ranks)
    yield from _section("Notes", [markdown_text(note) for note in evidence.notes if note != evidence.leading_note])


def _messages(evidence: Evidence) -> Iterator[str]:
    messages = [(name, message) for name, message in evidence.messages.items() if message]
    if messages:
        yield "### Why they fail"
    for name, message in messages[:_MAX_MESSAGES_IN_MARKDOWN]:
        yield _as_code(name)
        yield markdown_block(message)
    if len(messages) > _MAX_MESSAGES_IN_MARKDOWN:
        yield f"`autodev show --json` has the other {len(messages) - _MAX_MESSAGES_IN_MARKDOWN:,}."


def _checks_table(checks: Sequence[CheckResult]) -> str:
    rows = ["| Check | Before | After |", "|---|---|---|"]
    for check in checks:
        results = [markdown_text(describe_check_run(run)) for run in (check.before, check.after)]
        rows.append(markdown_row([_as_code(check.command), *results]))
    return "\n".join(rows)


def _section(heading: str, items: Sequence[str], total: int | None = None) -> Iterator[str]:
    """Make a heading and a list, unless the list is empty. `total` counts the items if only the first are given."""
    if not items:
        return
    shown = list(items[:_MAX_ITEMS_IN_MARKDOWN])
    left_out = (total or len(items)) - len(shown)
    if left_out:
        shown.append(f"and {left_out:,} more")
    yield f"### {heading}"
    yield "\n".join(f"- {item}" for item in shown)


def _as_code(name: str) -> str:
    return markdown_code(name[:_MAX_NAME_LENGTH])


def _only_began_to_build(name: str, name_list: _NameList, evidence: Evidence) -> bool:
    """Whether a test is listed as fixed only because it did not build or import before the patch."""
    return name_list.field == "fixed" and name in evidence.unbuilt_before


def _describe_coverage(target: TargetCoverage) -> str:
    before = target.run_before / max(target.statements, 1)
    after = target.run_after / max(target.statements, 1)
    calls = "a new test calls it" if target.called else "no new test calls it"
    return f"{calls}; coverage {before:.0%} before, {after:.0%} after, of {pluralize(target.statements, 'statement')}"


def _describe_lines(lines: Sequence[int]) -> str:
    """Return "line 4" or "lines 1-3, 7" for sorted line numbers."""
    ranges: list[tuple[int, int]] = []
    for line in lines:
        if ranges and ranges[-1][1] == line - 1:
            ranges[-1] = (ranges[-1][0], line)
        else:
            ranges.append((line, line))
    text = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges[:_MAX_LINE_RANGES])
    if len(ranges) > _MAX_LINE_RANGES:
        text += " and more"
    return f"lines {text}" if len(lines) > 1 else f"line {text}"
