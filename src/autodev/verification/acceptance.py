"""Runs an examiner's tests on a patch, and changes the patch's verdict by what they show.

A model wrote these tests, and nobody has read them. So they never make a verdict `failed`, and never waive a failure.
"""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from textwrap import dedent

from autodev.core.concurrency import gather_or_cancel
from autodev.core.exam import Exam, ExamCommand, KeptTest
from autodev.core.results import Acceptance, Evidence, Verdict, VerdictResult
from autodev.core.text import join_limited, pluralize, truncate_end, truncate_middle
from autodev.verification.checks import Check
from autodev.verification.definitions import find_definition
from autodev.verification.evidence import MAX_MESSAGE_LENGTH, quote_names
from autodev.verification.facts import LEAVES_OUT
from autodev.verification.file_checks import with_builds
from autodev.verification.instrument import describe_run
from autodev.verification.reports.names import without_parameters
from autodev.verification.reports.report import TestReport
from autodev.verification.runner import BASELINE_LABEL, PATCH_LABEL, CheckRunner

_MAX_SOURCE_LENGTH = 3000
_MAX_TESTS_IN_FLAGS = 3
_FLAKY_WITH_PATCH = "With the patch it passes only at times."


@dataclass
class ExamRun:
    """The runs of one exam on one patch."""

    exam: Exam
    runner: CheckRunner
    tree: str  # the patch's source with the original tests and settings, so that the patch cannot tamper with the exam
    patch_checks: Sequence[Check]
    may_raise_verdict: bool  # if not, a test that begins to pass decides nothing, and need not be repeated
    _passed: list[KeptTest] = field(default_factory=list)
    _failed: dict[str, str] = field(default_factory=dict)
    _discarded: dict[str, str] = field(default_factory=dict)

    async def run(self) -> Acceptance:
        for command in self.exam.commands:
            command_for_patch = replace(
                command, command=with_builds(command.command, command.package_folder, self.patch_checks)
            )
            await self._run_command(command, command_for_patch)
        discarded = self.exam.discarded | self._discarded
        return Acceptance(
            passed=tuple(test.name for test in self._passed),
            failed=tuple(self._failed),
            discarded=tuple(discarded),
            fixed=tuple(test.name for test in self._passed if not test.is_guard),
            messages=discarded | self._failed,
            sources={test.name: self._source_of(test) for test in self.exam.tests if test.name in self._failed},
            contradicted={test.name: test.reason for test in self.exam.contradicted},
            run_id=self.exam.run_id,
        )

    async def _run_command(self, command: ExamCommand, command_for_patch: ExamCommand) -> None:
        files = self.exam.files if command.tests else {}
        after = await self.runner.run_exam(command_for_patch, files, self.tree, PATCH_LABEL)
        for old_test in command.contradicted:
            if all(after.status(name) == "passed" for name in old_test.cases):
                message = f"It still passes, and the examiner says that the objective contradicts it: {old_test.reason}"
                self._failed[old_test.name] = message

        tests = list(command.tests)
        if self.may_raise_verdict or any(after.status(test.name) != "passed" for test in tests):
            tests = await self._without_flaky_tests(command, command_for_patch, after)
        for test in tests:
            if after.status(test.name) == "passed":
                self._passed.append(test)
            else:
                self._failed[test.name] = _message_of(after, test.name)

    async def _without_flaky_tests(
        self, command: ExamCommand, command_for_patch: ExamCommand, after: TestReport
    ) -> list[KeptTest]:
        """Run the tests again on both versions, and discard each whose result changes."""
        if not command.tests:
            return []

        async def run_after_again() -> TestReport:
            if after.run.status == "timed_out":
                return after  # a second try would double a long wait
            return await self.runner.run_exam(command_for_patch, self.exam.files, self.tree, f"{PATCH_LABEL}, again")

        base = self.runner.workspace.base
        before, after_again = await gather_or_cancel(
            self.runner.run_exam(command, self.exam.files, base, BASELINE_LABEL), run_after_again()
        )
        stable = []
        for test in command.tests:
            passes = after.status(test.name) == "passed"
            expected_before = "passed" if test.is_guard else "failed"
            opposite = "failed" if test.is_guard else "passed"
            if passes != (after_again.status(test.name) == "passed"):
                self._discarded[test.name] = _FLAKY_WITH_PATCH
            elif before.status(test.name) == opposite or (passes and before.status(test.name) != expected_before):
                self._discarded[test.name] = "Its result without the patch changes from one run to the next."
            else:
                stable.append(test)
        return stable

    def _source_of(self, test: KeptTest) -> str:
        texts = [self.exam.files[test.file]] if test.file in self.exam.files else self.exam.files.values()
        for lines in (text.split("\n") for text in texts):
            if definition := find_definition(lines, test.name):
                source = dedent("\n".join(lines[definition.start : definition.stop])).strip()
                return truncate_end(source, _MAX_SOURCE_LENGTH)
        return truncate_end(self.exam.files.get(test.file, ""), _MAX_SOURCE_LENGTH)


def with_acceptance(result: VerdictResult, exam: Exam, acceptance: Acceptance) -> VerdictResult:
    """Return the verdict that follows from the checks' `result` and from what the examiner's tests showed."""
    evidence = replace(result.evidence, acceptance=acceptance)
    evidence = replace(evidence, notes=(*_notes(exam, acceptance), *evidence.notes))

    can_be_trusted = not exam.problem and not exam.edited_source
    if result.verdict is Verdict.FAILED and can_be_trusted and _breaks_only_contradicted(evidence):
        tests = list(dict.fromkeys(map(without_parameters, evidence.broken)))
        summary = f"The patch breaks {quote_names(tests)}. {_contradiction(tests, acceptance)}"
        flags = shlex.join(word for test in tests[:_MAX_TESTS_IN_FLAGS] for word in ("--expect-change", test))
        if len(tests) > _MAX_TESTS_IN_FLAGS:
            flags += " ..."
        summary += f" If you agree, have the patch update what is asserted, and accept that with {flags}."
        return VerdictResult(Verdict.UNVERIFIED, summary, evidence)

    rewritten = [without_parameters(entry.test) for entry in evidence.rewritten if entry.status != "accepted"]
    if result.verdict is Verdict.UNVERIFIED and rewritten and set(rewritten) <= acceptance.contradicted.keys():
        return VerdictResult(result.verdict, f"{result.summary} {_contradiction(rewritten, acceptance)}", evidence)

    if result.verdict in (Verdict.VERIFIED, Verdict.PASSING) and acceptance.failed:
        summary = f"The patch passes the checks, but not the examiner's tests: {quote_names(acceptance.failed)}."
        if set(acceptance.failed) <= acceptance.contradicted.keys():
            summary = f"The patch leaves {quote_names(acceptance.failed)} passing."
            summary += f" {_contradiction(acceptance.failed, acceptance)}"
        return VerdictResult(Verdict.UNVERIFIED, f"{summary} The patch or the examiner is wrong.", evidence)

    if result.verdict is Verdict.PASSING and acceptance.fixed and can_be_trusted and not _flaky_tests(acceptance):
        _, leaves_out, left_out = result.summary.partition(LEAVES_OUT)
        scope = " that ran" if evidence.not_run else ""
        summary = f"The patch fixes the examiner's {quote_names(acceptance.fixed)}, and breaks nothing{scope}."
        return VerdictResult(Verdict.VERIFIED, summary + leaves_out + left_out, evidence)
    return replace(result, evidence=evidence)


def _breaks_only_contradicted(evidence: Evidence) -> bool:
    """Whether all that a patch breaks are old tests which the examiner says that the objective contradicts."""
    if not evidence.acceptance or not evidence.broken:
        return False
    if evidence.still_failing and any(check.named for check in evidence.checks):
        return False  # a named check must pass whole
    return all(without_parameters(name) in evidence.acceptance.contradicted for name in evidence.broken)


def _flaky_tests(acceptance: Acceptance) -> list[str]:
    return [name for name in acceptance.discarded if acceptance.messages[name] == _FLAKY_WITH_PATCH]


def _contradiction(tests: Sequence[str], acceptance: Acceptance) -> str:
    reasons = dict.fromkeys(acceptance.contradicted[test].rstrip(".") for test in tests)
    return f'The examiner says that the objective contradicts this: "{join_limited(reasons, 2)}".'


def _notes(exam: Exam, acceptance: Acceptance) -> list[str]:
    notes = []
    if exam.problem:
        notes.append(f"{exam.problem} So no acceptance test shows that the objective is met.")
    elif not acceptance.fixed and not acceptance.failed:
        count = pluralize(len(acceptance.discarded), "test")
        notes.append(f"No usable acceptance test shows that the objective is met, after {count} had to be discarded.")
    if flaky := _flaky_tests(acceptance):
        notes.append(f"Of the examiner's tests, these pass only at times with the patch: {quote_names(flaky)}.")
    if exam.edited_source and (acceptance.fixed or acceptance.contradicted):
        notes.append("The examiner also changed existing files, so its tests may lower the verdict but not raise it.")
    return notes


def _message_of(report: TestReport, name: str) -> str:
    result = report.result_of(name)
    if result and result.status == "skipped":
        return "It is skipped with the patch."
    if result and result.message.strip():
        return truncate_middle(result.message.strip(), MAX_MESSAGE_LENGTH)
    return f"It gave no result, as its runner {describe_run(report.run)}."
