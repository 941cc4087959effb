"""What goes back to the team when it asks to stop.

A report in a few lines, for a model: the counts, then each failure.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autodev.core.results import CheckRun, Verdict, VerdictResult
from autodev.core.text import join_limited, truncate_middle
from autodev.languages.registry import SOURCE_SUFFIXES
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison
from autodev.verification.instrument import describe_run
from autodev.verification.reports.report import TestReport

_MOST_EXPLAINED, _MOST_NAMED = 10, 30
_LEAST_EXPLANATION = 600


@dataclass(frozen=True)
class Verification:
    judgement: VerdictResult
    findings: Sequence[CheckComparison]
    patch: ClassifiedPatch
    is_uninstallable: bool = False


class FeedbackMessage(NamedTuple):
    text: str
    requests: tuple[str, ...] = ()


def build_feedback(
    assessment: Verification, asked: Collection[str], may_write_anywhere: bool, most: int
) -> FeedbackMessage | None:
    """None when there is nothing that the team could improve. `asked` names the requests that it has had."""
    if assessment.is_uninstallable and "dependency" not in asked:
        advice = "Correct that, or do without it. If it is right as it is, say so and stop again."
        return FeedbackMessage(f"{truncate_middle(assessment.judgement.summary, most)}\n\n{advice}", ("dependency",))
    share = most // max(len(assessment.findings), 1)
    if problems := [text for finding in assessment.findings for text in _problems(finding, assessment, share)]:
        advice = "Find what is wrong in the code, and write a fix."
        if not may_write_anywhere:
            advice += " If the fault is in a file that you may not change, weaken no test: say so, and stop again."
        return FeedbackMessage(
            "\n\n".join(["Not done yet. On a clean copy that holds only your patch:", *problems, advice])
        )
    if requests := {name: text for name, text in _requests(assessment) if name not in asked}:
        closing = "If there is good reason to leave it as it is, say so and stop again."
        return FeedbackMessage("\n\n".join([*requests.values(), closing]), tuple(requests))
    return None


def _problems(finding: CheckComparison, assessment: Verification, most: int) -> Iterator[str]:
    command, after, patch = finding.check.command, finding.reports.after, assessment.patch
    status, has_fixed_some = f"`{command}` {describe_run(after.run)}.", assessment.judgement.evidence.fixed
    if finding.broken:
        old = set(finding.broken) - set(finding.new)
        history = "What fails here passed before your change." if old else "These tests are new."
        yield f"{status} {history}\n{format_failures(after, finding.broken, most)}"
    elif finding.rewritten:
        files = join_limited(
            [*(change.path for change in patch.changed_tests or patch.new_tests), *patch.changed_examples]
        )
        original = finding.reports.original or finding.reports.before
        yield (
            f"`{command}` passes only because you changed {files}. Undo that and fix the source, unless the objective "
            f"asks for it. Without it:\n{format_failures(original, finding.rewritten, most)}"
        )
    elif finding.dropped:
        names = join_limited(name or command for name in finding.dropped)
        yield f"{status} These no longer run: {names}. Bring them back, unless the objective asks for that."
    elif finding.unreached:
        yield f"{status} Before your change, it stopped short of this.\n{format_failures(after, finding.unreached, most)}"
    elif finding.still_failing and not finding.is_blocked and (finding.check.named or not has_fixed_some):
        other = " If that has nothing to do with the objective, add a test that shows your change."
        history = f"It did not pass before, either.{other * (not finding.check.named and bool(patch.source))}"
        yield f"{status} {history}\n{format_failures(after, finding.still_failing, most)}"


def _requests(assessment: Verification) -> Iterator[tuple[str, str]]:
    evidence = assessment.judgement.evidence
    changes_code = any(change.path.endswith(SOURCE_SUFFIXES) for change in assessment.patch.source)
    lacks_tests = all(finding.reports.after.run.status == "no_tests" for finding in assessment.findings)
    if changes_code and (assessment.judgement.verdict is Verdict.PASSING or lacks_tests):
        idle = f" These pass on the old source too: {join_limited(evidence.passing_before)}." * bool(
            evidence.passing_before
        )
        yield "test", f"No test depends on your change.{idle} Add one that fails without it and passes with it."
    if uncalled := [target.name for target in evidence.targets if not target.called]:
        yield "target", f"No new test calls {join_limited(uncalled)}. Add one that does."
    if evidence.scratch_files:
        yield (
            "scratch",
            f"These look like scratch files, and are in the patch: {join_limited(evidence.scratch_files)}. Delete them.",
        )


def format_test_counts(run: CheckRun) -> str:
    tests = run.tests or {}
    return ", ".join(f"{tests[kind]:,} {kind}" for kind in ("failed", "passed", "skipped") if tests.get(kind))


def format_failures(report: TestReport, names: Sequence[str], most: int) -> str:
    """In about `most` characters. Where the runner gave no reason, the command's own output stands for it."""
    causes = list(dict.fromkeys(name if name in report.cases else report.group_of(name) or "" for name in names))
    explained = causes[: max(min(_MOST_EXPLAINED, most // _LEAST_EXPLANATION), 1)]
    messages = {name: case.message.strip() if (case := report.cases.get(name)) else "" for name in explained}
    needs_output = not messages or not all(messages.values())
    share = most // (1 + needs_output) // max(len(explained), 1)
    parts = [
        f"FAILED {name[:300]}\n{truncate_middle(message, share)}".rstrip() for name, message in messages.items() if name
    ]
    if rest := [name[:100] for name in causes[len(explained) :] if name]:
        parts.append(f"Also failing: {join_limited(rest, _MOST_NAMED)}")
    if needs_output:
        parts.append(truncate_middle(report.run.output.rstrip(), most // 2) if parts else report.run.output.rstrip())
    return "\n\n".join(filter(None, parts))
