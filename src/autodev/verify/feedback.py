"""What goes back to the team when it asks to stop."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from autodev.core.outcome import Judgement, Verdict
from autodev.core.text import clipped, listed
from autodev.verify.comparison import Finding
from autodev.verify.projects.detection import SOURCE_SUFFIXES
from autodev.verify.reports.brief import failures
from autodev.verify.split import Split
from autodev.verify.status import describe


@dataclass(frozen=True)
class Assessment:
    judgement: Judgement
    findings: Sequence[Finding]
    patch: Split
    is_uninstallable: bool = False


class Objection(NamedTuple):
    text: str
    requests: tuple[str, ...] = ()


def object_to(assessment: Assessment, asked: Collection[str], may_write_anywhere: bool, most: int) -> Objection | None:
    """None when there is nothing that the team could improve. `asked` names the requests that it has had."""
    if assessment.is_uninstallable and "dependency" not in asked:
        advice = "Correct that, or do without it. If it is right as it is, say so and stop again."
        return Objection(f"{clipped(assessment.judgement.summary, most)}\n\n{advice}", ("dependency",))
    share = most // max(len(assessment.findings), 1)
    if problems := [text for finding in assessment.findings for text in _problems(finding, assessment, share)]:
        advice = "Find what is wrong in the code, and write a fix."
        if not may_write_anywhere:
            advice += " If the fault is in a file that you may not change, weaken no test: say so, and stop again."
        return Objection("\n\n".join(["Not done yet. On a clean copy that holds only your patch:", *problems, advice]))
    if requests := {name: text for name, text in _requests(assessment) if name not in asked}:
        closing = "If there is good reason to leave it as it is, say so and stop again."
        return Objection("\n\n".join([*requests.values(), closing]), tuple(requests))
    return None


def _problems(finding: Finding, assessment: Assessment, most: int) -> Iterator[str]:
    command, after, patch = finding.check.command, finding.reports.after, assessment.patch
    status, has_fixed_some = f"`{command}` {describe(after.run)}.", assessment.judgement.evidence.fixed
    if finding.broken:
        old = set(finding.broken) - set(finding.new)
        history = "What fails here passed before your change." if old else "These tests are new."
        yield f"{status} {history}\n{failures(after, finding.broken, most)}"
    elif finding.rewritten:
        files = listed([*(change.path for change in patch.changed_tests or patch.new_tests), *patch.changed_examples])
        original = finding.reports.original or finding.reports.before
        yield (
            f"`{command}` passes only because you changed {files}. Undo that and fix the source, unless the objective "
            f"asks for it. Without it:\n{failures(original, finding.rewritten, most)}"
        )
    elif finding.dropped:
        names = listed(name or command for name in finding.dropped)
        yield f"{status} These no longer run: {names}. Bring them back, unless the objective asks for that."
    elif finding.unreached:
        yield f"{status} Before your change, it stopped short of this.\n{failures(after, finding.unreached, most)}"
    elif finding.still_failing and not finding.is_blocked and (finding.check.named or not has_fixed_some):
        other = " If that has nothing to do with the objective, add a test that shows your change."
        history = f"It did not pass before, either.{other * (not finding.check.named and bool(patch.source))}"
        yield f"{status} {history}\n{failures(after, finding.still_failing, most)}"


def _requests(assessment: Assessment) -> Iterator[tuple[str, str]]:
    evidence = assessment.judgement.evidence
    changes_code = any(change.path.endswith(SOURCE_SUFFIXES) for change in assessment.patch.source)
    lacks_tests = all(finding.reports.after.run.status == "no_tests" for finding in assessment.findings)
    if changes_code and (assessment.judgement.verdict is Verdict.PASSING or lacks_tests):
        idle = f" These pass on the old source too: {listed(evidence.passing_before)}." * bool(evidence.passing_before)
        yield "test", f"No test depends on your change.{idle} Add one that fails without it and passes with it."
    if uncalled := [target.name for target in evidence.targets if not target.called]:
        yield "target", f"No new test calls {listed(uncalled)}. Add one that does."
    if evidence.scratch_files:
        yield (
            "scratch",
            f"These look like scratch files, and are in the patch: {listed(evidence.scratch_files)}. Delete them.",
        )
