"""Builds the evidence behind a verdict: the tests that a patch fixed, broke or changed, and notes on the checks."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from autodev.core.results import Evidence, RewrittenTest
from autodev.core.text import join_limited, truncate_middle
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.definitions import ChangedLines, ChangedTestFiles
from autodev.verification.expected_changes import new_forms
from autodev.verification.instrument import describe_run
from autodev.verification.reports.report import WHOLE_CHECK
from autodev.verification.stage_plan import StageComparison

_FAILING_BUT_NOT_BROKEN = (Outcome.STILL_FAILING, Outcome.UNREACHED, Outcome.UNEXPLAINED, Outcome.NO_ANSWER)
_MAX_LINT_FINDINGS = 100
_MAX_NAMES_SHOWN = 3
_MAX_NAME_LENGTH = 200
MAX_MESSAGE_LENGTH = 2000
# A patch can break thousands of tests, and the evidence is stored and printed whole.
_MAX_LONG_MESSAGES = 100
_MAX_SHORT_MESSAGE_LENGTH = 200
_MAX_TESTS_WITH_LINES = 50


def build_evidence(comparisons: Sequence[CheckComparison], patch: ClassifiedPatch, extra: Evidence) -> Evidence:
    """Add what the checks showed to `extra`, which holds the evidence that plays no part in the verdict."""

    def names(select: Callable[[CheckComparison], Iterable[str]]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(display_names(comparisons, select)))

    return replace(
        extra,
        checks=tuple(comparison.result for comparison in comparisons),
        fixed=names(lambda check: check.fixed),
        broken=names(lambda check: check.broken),
        still_failing=names(lambda check: check.names(*_FAILING_BUT_NOT_BROKEN)),
        changed_tests=_changed_tests(comparisons, patch),
        flaky=tuple(sorted(names(lambda check: check.flaky))),
        new_tests=names(lambda check: check.new),
        unbuilt_before=names(lambda check: check.names(Outcome.FIXED_BUILD, Outcome.NEW_FIXED_BUILD)),
        passing_before=names(lambda check: check.names(Outcome.NEW_PASSING_BEFORE)),
        notes=(*_notes(comparisons, patch), *extra.notes),
        messages=_messages(comparisons),
    )


def with_stages(evidence: Evidence, stages: Sequence[StageComparison]) -> Evidence:
    """Add what the type checkers, builds and linters showed. One that the patch breaks is named by its command."""
    failing = [stage for stage in stages if stage.new_findings and not stage.check.is_advisory]
    messages = {
        stage.check.command: truncate_middle("\n".join(stage.new_findings), MAX_MESSAGE_LENGTH) for stage in failing
    }
    lint_findings = [finding for stage in stages if stage.check.is_advisory for finding in stage.new_findings]
    notes = [
        f"`{stage.check.command}` fails without the patch too, and reports nothing new."
        for stage in stages
        if stage.after.status == "failed"
        and not (stage.new_findings or stage.doubtful_findings or stage.gives_no_answer)
    ]
    notes += [
        f"`{stage.check.command}` has its new findings only with the old {join_limited(stage.hiding_settings)}."
        for stage in stages
        if stage.hiding_settings and stage.check.is_advisory
    ]
    return replace(
        evidence,
        checks=(*evidence.checks, *(stage.result for stage in stages)),
        broken=(*evidence.broken, *(stage.check.command for stage in failing if not stage.hiding_settings)),
        changed_tests=(*evidence.changed_tests, *(path for stage in failing for path in stage.hiding_settings)),
        messages=evidence.messages | messages,
        lint_findings=tuple(truncate_middle(text, MAX_MESSAGE_LENGTH) for text in lint_findings[:_MAX_LINT_FINDINGS]),
        notes=(*evidence.notes, *notes),
    )


def rewritten_tests(comparisons: Sequence[CheckComparison], files: ChangedTestFiles) -> tuple[RewrittenTest, ...]:
    """Describe each original test that fails on the new source and that the patch rewrites. This blocks."""
    tests: dict[str, RewrittenTest] = {}
    for comparison in comparisons:
        forms = new_forms(comparison)
        for name, outcome in comparison.outcomes:
            if outcome not in (Outcome.REWRITTEN, Outcome.EXPECTED_CHANGE):
                continue
            lines = ChangedLines()
            if len(tests) < _MAX_TESTS_WITH_LINES:
                lines = files.changed_lines(name, new_form=forms.get(name, name))
            shown_name = name or comparison.check.command
            test = RewrittenTest(shown_name, "unproven", lines.path, lines.old, lines.new)
            if outcome is Outcome.EXPECTED_CHANGE:
                test = replace(test, status="accepted")
            elif name in forms:
                test = replace(test, status="acceptable")
            # Where two checks run the same test, the one that does not accept it decides.
            if shown_name not in tests or tests[shown_name].status == "accepted":
                tests[shown_name] = test
    return tuple(tests.values())


def display_names(
    comparisons: Sequence[CheckComparison], select: Callable[[CheckComparison], Iterable[str]]
) -> list[str]:
    """Return the tests that `select` picks from each check. A check as a whole is named by its command."""
    return [
        comparison.check.command if name == WHOLE_CHECK else name
        for comparison in comparisons
        for name in select(comparison)
    ]


def quote_names(names: Iterable[str]) -> str:
    """Format the first few names as code, for use in a sentence."""
    return join_limited((f"`{name[:_MAX_NAME_LENGTH]}`" for name in names), _MAX_NAMES_SHOWN)


def _changed_tests(comparisons: Sequence[CheckComparison], patch: ClassifiedPatch) -> tuple[str, ...]:
    """Return the changed test files and the tests that were rewritten or dropped, or nothing if no test was."""
    tests = []
    for comparison in comparisons:
        tests += comparison.names(Outcome.REWRITTEN) + comparison.names(Outcome.DROPPED)
    if not tests:
        return ()
    return tuple(dict.fromkeys([*patch.edited_test_files, *(name for name in tests if name != WHOLE_CHECK)]))


def _messages(comparisons: Sequence[CheckComparison]) -> dict[str, str]:
    """Return why each broken or still failing test fails: its message, or else its group's, or else the output."""
    messages: dict[str, str] = {}
    broken = [(comparison, name) for comparison in comparisons for name in comparison.broken]
    failing = [(comparison, name) for comparison in comparisons for name in comparison.names(*_FAILING_BUT_NOT_BROKEN)]
    for comparison, name in broken + failing:
        after = comparison.reports.after
        result = after.result_of(name)
        message = result.message if result else after.run.output
        limit = MAX_MESSAGE_LENGTH if len(messages) < _MAX_LONG_MESSAGES else _MAX_SHORT_MESSAGE_LENGTH
        messages.setdefault(name or comparison.check.command, truncate_middle(message.strip(), limit))
    return messages


def _notes(comparisons: Sequence[CheckComparison], patch: ClassifiedPatch) -> Iterator[str]:
    for comparison in comparisons:
        command = comparison.check.command
        after = comparison.reports.after
        if comparison.is_scan:
            continue
        if comparison.is_inconclusive:
            yield f"`{command}` {describe_run(after.run)}, with the patch and without it."
        elif after.status(WHOLE_CHECK) == "failed" and after.run.status != "failed":
            yield f"`{command}` {describe_run(after.run)} with the patch."
        elif after.run.tests is None and not comparison.reports.before.cases:
            yield f"`{command}` reports no single tests, so only its exit code counts."
        if replaced := sorted(comparison.names(Outcome.REPLACED)):
            yield f"These passed, and new tests have taken their place: {quote_names(replaced)}."
        if in_source := comparison.names(Outcome.NEW_IN_SOURCE):
            yield f"Compared by name only, as they come with the source: {quote_names(in_source)}."
    if patch.unsplittable:
        files = join_limited(patch.unsplittable)
        yield f"The tests in {files} cannot be taken from their source, so are compared by name only."
