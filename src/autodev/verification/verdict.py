"""The verdict, from what the checks found. docs/verdicts.md gives the same rules as a table."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from autodev.core.results import CheckRun, Evidence, Verdict, VerdictResult
from autodev.core.text import join_limited, pluralize
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison
from autodev.verification.instrument import describe_run
from autodev.verification.reports.report import FAILING, WHOLE_CHECK

_NAMES_SHOWN = 3
_ADVICE = {
    "not_runnable": "Install what it needs with sandbox.setup (`autodev init` proposes it), or in the project's .venv.",
    "timed_out": "Allow it more time with --check-timeout.",
    "no_tests": "Name a check with --check.",
    "crashed": "Make it run to its end, or name another with --check.",
    "needs_network": "Install what it fetches with sandbox.setup, or pass --allow-host.",
    "bad_report": "Mend the report, or have the check write none.",
    "no_report": "Make it run to its end, or name another with --check.",
}


def judge(findings: Sequence[CheckComparison], patch: ClassifiedPatch, more: Evidence) -> VerdictResult:
    """`more` holds the evidence that has no part in the verdict."""

    def names(*kinds: str) -> tuple[str, ...]:
        found = (name or f.check.command for f in findings for kind in kinds for name in getattr(f, kind))
        return tuple(dict.fromkeys(found))

    changed = [name for finding in findings for name in (*finding.rewritten, *finding.dropped)]
    files = [*(change.path for change in patch.changed_tests or patch.new_tests), *patch.changed_examples]
    evidence = replace(
        more,
        checks=tuple(finding.result for finding in findings),
        fixed=names("fixed"),
        broken=names("broken"),
        still_failing=names("still_failing", "unreached"),
        changed_tests=tuple(dict.fromkeys([*files, *filter(None, changed)])) if changed else (),
        flaky=tuple(sorted(names("flaky"))),
        new_tests=names("new"),
        unbuilt_before=names("unbuilt_before"),
        passing_before=names("passing_before"),
        notes=(*_notes(findings, patch), *more.notes),
    )
    if not (patch.source or patch.tests):
        return VerdictResult(Verdict.UNVERIFIED, "The patch is empty.", evidence)
    return VerdictResult(*_first_that_fits(findings, evidence, files, names("dropped")), evidence)


def _first_that_fits(
    findings: Sequence[CheckComparison], evidence: Evidence, test_files: Sequence[str], dropped: Sequence[str]
) -> tuple[Verdict, str]:
    if not findings:
        return Verdict.UNVERIFIED, "No check was named or detected, so nothing tested the patch. Name one with --check."
    if evidence.broken:
        if set(evidence.broken) <= set(evidence.new_tests):
            return Verdict.FAILED, f"Of the patch's new tests, these fail: {_quoted(evidence.broken)}."
        return Verdict.FAILED, f"The patch breaks {_quoted(evidence.broken)}."
    if any(finding.rewritten for finding in findings):
        return (
            Verdict.UNVERIFIED,
            f"The tests pass only because the patch changes {join_limited(test_files) or 'how they run'}.",
        )
    if dropped:
        return Verdict.UNVERIFIED, f"With the patch, these no longer run: {_quoted(dropped)}."
    unmet = [finding for finding in findings if finding.check.named and not finding.passes]
    if hopeless := [finding.check.command for finding in unmet if not (finding.fixed or finding.is_blocked)]:
        return Verdict.FAILED, f"Still failing with the patch: {_quoted(hopeless)}."
    blocked = [finding for finding in findings if finding.is_blocked]
    if unreached := [name or finding.check.command for finding in findings for name in finding.unreached]:
        return Verdict.UNVERIFIED, f"Failing with the patch, and not reached without it: {_quoted(unreached)}."
    if evidence.fixed and not unmet:
        rest = "every check passes"
        if evidence.still_failing or blocked:
            old = evidence.still_failing or [finding.check.command for finding in blocked]
            rest = f"breaks nothing, but leaves {pluralize(len(old), 'old failure')}"
        return Verdict.VERIFIED, f"The patch fixes {_quoted(evidence.fixed)}, and {rest}."
    if blocked:
        return Verdict.UNVERIFIED, explain_inconclusive(blocked[0].check.command, blocked[0].reports.after.run)
    if evidence.still_failing or not all(finding.passes for finding in findings):
        old = evidence.still_failing or [finding.check.command for finding in findings if not finding.passes]
        return Verdict.UNVERIFIED, f"Failing both with and without the patch: {_quoted(old)}."
    if unsteady := [name or f.check.command for f in findings for name in sorted(f.flaky) if _was_all_it_had(f, name)]:
        return Verdict.UNVERIFIED, f"Failing without the patch, and only at times with it: {_quoted(unsteady)}."
    return Verdict.PASSING, "Every check passes, but none depends on a change to the source."


def _was_all_it_had(finding: CheckComparison, name: str) -> bool:
    """An old failure that only a second try got past is not shown to be gone."""
    return all(report.status(name) in FAILING for report in (finding.reports.before, finding.reports.after))


def explain_inconclusive(command: str, run: CheckRun) -> str:
    """Why a check gives no answer, and what to do about it."""
    last_words = run.output.strip().rpartition("\n")[2][:200]
    cause = f"`{command}` {describe_run(run)} in the sandbox{last_words and f' ({last_words})'}."
    return f"{cause} {_ADVICE[run.status]}"


def _notes(findings: Sequence[CheckComparison], patch: ClassifiedPatch) -> Iterator[str]:
    for finding in findings:
        command, after = finding.check.command, finding.reports.after
        if finding.is_partial:
            yield f"`{command}` is slow, and the tests related to the patch fail, so the rest did not run."
        if finding.is_blocked:
            yield f"`{command}` {describe_run(after.run)}, with the patch and without it."
        elif after.status(WHOLE_CHECK) == "failed" and after.run.status != "failed":
            yield f"`{command}` {describe_run(after.run)} with the patch."
        elif after.run.tests is None and not finding.reports.before.cases:
            yield f"`{command}` reports no single tests, so only its exit code counts."
        if finding.renamed:
            yield f"These passed, and new tests have taken their place: {_quoted(finding.renamed)}."
        if finding.from_source:
            yield f"Compared by name only, as they come with the source: {_quoted(finding.from_source)}."
    if patch.undivided:
        yield f"The tests in {join_limited(patch.undivided)} cannot be taken from their source, so are compared by name only."


def _quoted(names: Iterable[str]) -> str:
    return join_limited((f"`{name[:200]}`" for name in names), _NAMES_SHOWN)
