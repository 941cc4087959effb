"""The verdict, from the checks' exit codes. docs/verdicts.md gives the same rules as a table."""

from collections.abc import Iterable, Sequence

from autodev.core.outcome import CheckResult, CheckRun, Evidence, Judgement, Verdict
from autodev.core.text import listed
from autodev.verify.checks import describe
from autodev.verify.split import Split

_ADVICE = {
    "not_runnable": "Install what it needs in the project's .venv or node_modules, or for the whole system.",
    "timed_out": "Allow it more time with --check-timeout.",
    "no_tests": "Name a check with --check.",
}


def could_run(check: CheckResult) -> bool:
    """A check that gives no answer, and gave none before the patch either, says nothing about the patch."""
    return check.after.status in ("passed", "failed") or check.after.status != check.before.status


def judge(checks: Sequence[CheckResult], patch: Split) -> Judgement:
    ran = [check for check in checks if could_run(check)]
    failing = [check for check in ran if not check.after.passed]
    evidence = Evidence(
        checks=tuple(checks),
        fixed=_commands(check for check in ran if patch.source and _is_fixed(check)),
        broken=_commands(check for check in failing if _is_broken(check)),
        still_failing=_commands(check for check in failing if not _is_broken(check)),
        changed_tests=tuple(change.path for change in patch.changed_tests),
    )
    return Judgement(*_first_that_fits(checks, patch, evidence), evidence)


def _first_that_fits(checks: Sequence[CheckResult], patch: Split, evidence: Evidence) -> tuple[Verdict, str]:
    if not (patch.source or patch.new_tests or patch.changed_tests):
        return Verdict.UNVERIFIED, "The patch is empty."
    if not checks:
        return Verdict.UNVERIFIED, "No check was named or detected, so nothing tested the patch. Name one with --check."
    if any(map(needs_changed_tests, checks)):
        return Verdict.UNVERIFIED, f"The checks pass only because the patch changes {listed(evidence.changed_tests)}."
    if evidence.broken:
        return Verdict.FAILED, f"The patch breaks {_quoted(evidence.broken)}."
    if named := [check.command for check in checks if check.named and check.command in evidence.still_failing]:
        return Verdict.FAILED, f"Still failing with the patch: {_quoted(named)}."
    for check in checks:
        if not could_run(check):
            last_words = check.after.output.strip().rpartition("\n")[2][:200]
            cause = f"`{check.command}` {describe(check.after)} in the sandbox{last_words and f' ({last_words})'}."
            return Verdict.UNVERIFIED, f"{cause} {_ADVICE[check.after.status]}"
    if evidence.still_failing:
        return Verdict.UNVERIFIED, f"Failing both with and without the patch: {_quoted(evidence.still_failing)}."
    if evidence.fixed:
        return Verdict.VERIFIED, f"The patch fixes {_quoted(evidence.fixed)}, and every check passes."
    return Verdict.PASSING, "Every check passes, but none depends on a change to the source."


def _fails(run: CheckRun | None) -> bool:
    return run is not None and run.status not in ("passed", "no_tests")


def _is_broken(check: CheckResult) -> bool:
    return not _fails(check.before)


def needs_changed_tests(check: CheckResult) -> bool:
    return check.after.passed and _fails(check.with_original_tests)


def _is_fixed(check: CheckResult) -> bool:
    if not check.after.passed or needs_changed_tests(check):
        return False
    # Where the patch touches tests, the check may have failed before merely for the lack of them.
    return _fails(check.without_source_changes or check.before)


def _commands(checks: Iterable[CheckResult]) -> tuple[str, ...]:
    return tuple(check.command for check in checks)


def _quoted(commands: Iterable[str]) -> str:
    return listed(f"`{command}`" for command in commands)
