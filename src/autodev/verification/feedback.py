"""Writes what the agents are told when they ask to stop and could still improve the result."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from autodev.core.results import CheckRun, Verdict
from autodev.core.text import join_limited, truncate_middle
from autodev.languages.registry import SOURCE_SUFFIXES
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.failure_text import without_source
from autodev.verification.instrument import describe_run
from autodev.verification.reports.names import split_name, without_parameters
from autodev.verification.reports.report import WHOLE_CHECK, TestReport

if TYPE_CHECKING:  # commands that only print a stored run import this module, and need no verifier
    from autodev.verification.stage_plan import StageComparison
    from autodev.verification.verifier import Verification

MISSING_DEPENDENCY = "a new dependency is not installed"  # the reason, in `NotRun`
_MAX_FAILURES_EXPLAINED = 10
_MAX_FAILURES_NAMED = 30
_MIN_EXPLANATION_LENGTH = 600


class FeedbackMessage(NamedTuple):
    """A message that refuses a request to stop."""

    text: str
    requests: tuple[str, ...] = ()  # the names of the requests in it that are made only once


def build_feedback(
    verification: "Verification", already_asked: Collection[str], may_write_anywhere: bool, budget: int
) -> FeedbackMessage | None:
    """Return a message of about `budget` characters at most, or None if there is nothing to improve."""
    facts = verification.facts
    if facts.setup_error is not None and "dependency" not in already_asked:
        error = truncate_middle(verification.judgement.summary, budget)
        advice = "Correct that, or do without it. If it is right as it is, say so and stop again."
        return FeedbackMessage(f"{error}\n\n{advice}", requests=("dependency",))

    if facts.hidden_files and "hidden" not in already_asked:
        advice = "You cannot read that file. Do without it, or say why it is needed and stop again."
        return FeedbackMessage(f"{verification.judgement.summary}\n\n{advice}", requests=("hidden",))
    if facts.hidden_files:
        return None

    if outside_cause := _cause_outside_the_patch(verification):
        if "environment" in already_asked or facts.obstacle:
            return None  # the agent was told of an obstacle at the start, and cannot remove it
        advice = "You cannot install it. Do without it, or say why it is needed and stop again."
        return FeedbackMessage(f"{outside_cause}\n\n{advice}", requests=("environment",))

    requests_of_examiner = _requests_of_examiner(verification, budget // 2)
    requests_of_examiner = {name: text for name, text in requests_of_examiner.items() if name not in already_asked}
    if _examiner_expects_the_failures(verification):
        return _ask_once(requests_of_examiner)

    failing = [
        comparison for comparison in facts.comparisons if not comparison.passes or comparison.names(Outcome.REWRITTEN)
    ]
    failing_stages = [stage for stage in facts.stages if stage.new_findings and not stage.check.is_advisory]
    budget_per_check = budget // max(len(failing) + len(failing_stages), 1)
    problems = [
        problem
        for comparison in facts.comparisons
        if (problem := _describe_problem(comparison, verification, already_asked, budget_per_check))
    ]
    problems += [_describe_findings(stage, budget_per_check) for stage in failing_stages if not stage.hiding_settings]
    if facts.named_failures and not problems:
        problems.append(_describe_named_failures(facts.named_failures, budget))
    if problems:
        heading = "Not done yet. On a clean copy that holds only your patch:"
        advice = "Find what is wrong in the code, and write a fix."
        if not may_write_anywhere:
            advice += " If the bug is in a file that you may not change, weaken no test: say so, and stop again."
        text = "\n\n".join([heading, *problems, *requests_of_examiner.values(), advice])
        return FeedbackMessage(text, requests=tuple(requests_of_examiner))

    requests = requests_of_examiner | _one_time_requests(verification, budget_per_check)
    return _ask_once({name: text for name, text in requests.items() if name not in already_asked})


def _ask_once(requests: Mapping[str, str]) -> FeedbackMessage | None:
    if not requests:
        return None
    closing = "If there is good reason to leave it as it is, say so and stop again."
    return FeedbackMessage("\n\n".join([*requests.values(), closing]), requests=tuple(requests))


def _examiner_expects_the_failures(verification: "Verification") -> bool:
    """Whether tests are broken, and the verdict is not `failed` only because the examiner expects that."""
    judgement = verification.judgement
    acceptance = judgement.evidence.acceptance
    if not acceptance or not judgement.evidence.broken or judgement.verdict is Verdict.FAILED:
        return False
    return all(without_parameters(name) in acceptance.contradicted for name in judgement.evidence.broken)


def _requests_of_examiner(verification: "Verification", budget: int) -> dict[str, str]:
    """Return what the examiner's tests ask of the agents. They get no code, so they cannot special-case a test."""
    evidence = verification.judgement.evidence
    acceptance = evidence.acceptance
    requests: dict[str, str] = {}
    if acceptance and acceptance.failed:
        shown = acceptance.failed[:_MAX_FAILURES_EXPLAINED]
        parts = ["An examiner, who has not seen your change, wrote tests of the objective. Your change fails these:"]
        for name in shown:
            message = without_source(acceptance.messages[name], verification.exam.files.values())
            parts.append(f"FAILED {split_name(name)[1][:300]}\n{truncate_middle(message, budget // len(shown))}")
        parts.append(
            "You cannot see or run these tests, and they may be wrong. Read the objective again for what it implies."
        )
        requests["acceptance"] = "\n\n".join(parts)
    if _examiner_expects_the_failures(verification):
        requests["contradicted"] = (
            f"Your change breaks {join_limited(evidence.broken)}. An examiner finds that the objective contradicts "
            "what is asserted there. If you agree, make it assert the new behaviour, under the same name."
        )
    return requests


def _cause_outside_the_patch(verification: "Verification") -> str | None:
    """Return the verdict's summary if what decided it is something that is missing from the environment."""
    facts = verification.facts
    judgement = verification.judgement
    lacks_dependency = any(entry.reason == MISSING_DEPENDENCY for entry in judgement.evidence.not_run)
    lacks_module = judgement.verdict is Verdict.UNVERIFIED and facts.tests_with(Outcome.NO_ANSWER)
    return judgement.summary if facts.obstacle or lacks_dependency or lacks_module else None


def _describe_named_failures(messages: Mapping[str, str], budget: int) -> str:
    shown = list(messages)[:_MAX_FAILURES_EXPLAINED]
    failures = [f"FAILED {name[:300]}\n{truncate_middle(messages[name], budget // len(shown))}" for name in shown]
    return "\n\n".join(["The objective names these tests, and they fail.", *failures])


def _describe_findings(stage: "StageComparison", budget: int) -> str:
    findings = truncate_middle("\n".join(stage.new_findings), budget)
    if stage.hiding_settings:
        return (
            f"`{stage.check.command}` reports this unless {join_limited(stage.hiding_settings)} is changed:\n{findings}"
        )
    return f"`{stage.check.command}` reports this, and did not before your change:\n{findings}"


def _describe_problem(
    comparison: CheckComparison, verification: "Verification", already_asked: Collection[str], budget: int
) -> str | None:
    """Describe the worst problem that one check shows, if it shows any."""
    command = comparison.check.command
    reports = comparison.reports
    patch = verification.facts.patch
    status = f"`{command}` {describe_run(reports.after.run)}."

    if comparison.broken:
        history = "These tests are new."
        if set(comparison.broken) - set(comparison.new):
            history = "What fails here passed before your change."
        return f"{status} {history}\n{format_failures(reports.after, comparison.broken, budget)}"
    if comparison.names(Outcome.REWRITTEN, Outcome.DROPPED) and "changed_tests" not in already_asked:
        return None  # the changes to tests may explain the rest, so that question comes first
    if unreached := comparison.names(Outcome.UNREACHED):
        failures = format_failures(reports.after, unreached, budget)
        return f"{status} Before your change, it stopped short of this.\n{failures}"

    still_failing = comparison.names(Outcome.STILL_FAILING)
    evidence = verification.judgement.evidence
    shows_its_effect = evidence.fixed or evidence.rewritten or evidence.changed_tests
    may_keep_old_failures = not comparison.check.named and shows_its_effect
    if not still_failing or comparison.ran_no_test or may_keep_old_failures:
        return None
    if verification.judgement.verdict is Verdict.PASSING:
        return None  # the patch does not touch them, and no objective is about them
    history = "It did not pass before, either."
    if patch.source and not comparison.check.named:
        history += " If that has nothing to do with the objective, add a test that shows your change."
    return f"{status} {history}\n{format_failures(reports.after, still_failing, budget)}"


def describe_changed_tests(verification: "Verification", budget_per_check: int) -> str:
    """Ask whether the patch is meant to rewrite or drop the original tests that it does. It is empty if it does not."""
    files = join_limited(verification.facts.patch.edited_test_files) or "how the tests run"
    parts = []
    for comparison in verification.facts.comparisons:
        command = comparison.check.command
        reports = comparison.reports
        if rewritten := comparison.names(Outcome.REWRITTEN):
            failures = format_failures(reports.with_old_tests or reports.before, rewritten, budget_per_check)
            parts.append(f"`{command}` passes only because you changed {files}. Without that:\n{failures}")
        if dropped := comparison.names(Outcome.DROPPED):
            names = join_limited(command if name == WHOLE_CHECK else name for name in dropped)
            parts.append(f"In `{command}`, these no longer run: {names}.")
    if parts:
        parts.append(
            "If the objective asks for this change of behaviour, keep it and say why: the user will decide. "
            "Otherwise restore these tests, and fix the source."
        )
    return "\n\n".join(parts)


def _one_time_requests(verification: "Verification", budget_per_check: int) -> dict[str, str]:
    """Return the requests that the agents may decline, by the names under which the log records them."""
    facts = verification.facts
    evidence = verification.judgement.evidence
    requests = {}
    if question := describe_changed_tests(verification, budget_per_check):
        requests["changed_tests"] = question
    if facts.hanging_commands:
        requests["hang"] = (
            f"`{facts.hanging_commands[0]}` takes far longer with your change. Look for a loop or a wait."
        )
    if findings := [stage for stage in facts.stages if stage.new_findings]:
        requests["lint"] = "\n\n".join(_describe_findings(stage, budget_per_check) for stage in findings)
    changes_code = any(change.path.endswith(SOURCE_SUFFIXES) for change in facts.patch.source)
    has_no_tests = all(comparison.reports.after.run.status == "no_tests" for comparison in facts.comparisons)
    if changes_code and (verification.judgement.verdict is Verdict.PASSING or has_no_tests):
        problem = "No test depends on your change."
        if evidence.passing_before:
            problem += f" These pass on the old source too: {join_limited(evidence.passing_before)}."
        requests["test"] = f"{problem} Add one that fails without it and passes with it."
    if not_called := [target.name for target in evidence.targets if not target.called]:
        requests["target"] = f"No new test calls {join_limited(not_called)}. Add one that does."
    if evidence.scratch_files:
        files = join_limited(evidence.scratch_files)
        requests["scratch"] = f"These look like scratch files, and are in the patch: {files}. Delete them."
    return requests


def format_test_counts(run: CheckRun) -> str:
    """Return text such as "2 failed, 40 passed". It is empty if no runner reported."""
    tests = run.tests or {}
    return ", ".join(f"{tests[status]:,} {status}" for status in ("failed", "passed", "skipped") if tests.get(status))


def format_failures(report: TestReport, names: Sequence[str], budget: int) -> str:
    """Explain why these tests fail, in about `budget` characters.

    The first few get their messages, and the rest are only named. If one has no message, the command's output follows.
    """
    causes = list(dict.fromkeys(_cause_of_failure(report, name) for name in names))
    count = max(min(_MAX_FAILURES_EXPLAINED, budget // _MIN_EXPLANATION_LENGTH), 1)
    messages = {name: report.cases[name].message.strip() if name in report.cases else "" for name in causes[:count]}
    needs_output = not messages or not all(messages.values())
    if needs_output:
        budget //= 2  # half for the messages, and half for the output

    parts = []
    for name, message in messages.items():
        if name != WHOLE_CHECK:
            parts.append(f"FAILED {name[:300]}\n{truncate_middle(message, budget // len(messages))}".rstrip())
    if others := [name[:100] for name in causes[count:] if name != WHOLE_CHECK]:
        parts.append(f"Also failing: {join_limited(others, _MAX_FAILURES_NAMED)}")
    output = report.run.output.rstrip()
    if needs_output and output:
        parts.append(truncate_middle(output, budget) if parts else output)
    return "\n\n".join(parts)


def _cause_of_failure(report: TestReport, name: str) -> str:
    """Return the test if it reported, or else the group or the whole check whose failure kept it from running."""
    if name in report.cases:
        return name
    return report.group_of(name) or WHOLE_CHECK
