"""The verdict rules. Each is a function from `Facts` to a verdict or None, and the first that applies decides.

`RULES` has the order of the list in docs/verdicts.md, and each rule's docstring starts with its heading there. Only the
manual's first rule is missing: a run that stops before its work is checked never gets here, and keeps `NOT_CHECKED`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from autodev.core.results import CheckRun, Evidence, Verdict, VerdictResult
from autodev.core.text import join_limited, pluralize
from autodev.languages.registry import MISSING_DEPENDENCY_OUTPUT
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.dependencies import DependencyChanges
from autodev.verification.evidence import build_evidence, display_names, quote_names
from autodev.verification.installed_copies import InstalledCopy
from autodev.verification.instrument import describe_run
from autodev.verification.reports.report import FAILING

_MAX_DEPENDENCIES_SHOWN = 5
_MAX_OUTPUT_LINE_LENGTH = 200
_ADVICE_BY_STATUS = {
    "not_runnable": "Install what it needs with sandbox.setup (`autodev init` proposes it), or in the project's .venv.",
    "timed_out": "Allow it more time with --check-timeout.",
    "no_tests": "Name a check with --check.",
    "crashed": "Make it run to its end, or name another with --check.",
    "needs_network": "Install what it fetches with sandbox.setup, or pass --allow-host.",
    "bad_report": "Fix the report, or have the check write none.",
    "no_report": "Make it run to its end, or name another with --check.",
}


@dataclass(frozen=True)
class Facts:
    """Everything that the rules may look at. `Verifier` finds these facts, and the rules only read them."""

    patch: ClassifiedPatch = field(default_factory=ClassifiedPatch)
    comparisons: Sequence[CheckComparison] = ()  # one for each check
    extra_evidence: Evidence = field(default_factory=Evidence)  # coverage and scratch files, which decide nothing
    is_conversation_without_patch: bool = False
    is_review_without_patch: bool = False
    reviewed_branch: VerdictResult | None = None  # the verdict that the branch under review got
    setup_error: str | None = None  # why the setup commands fail with the patch
    dependencies: DependencyChanges = field(default_factory=DependencyChanges)
    installed_copy: InstalledCopy | None = None  # the checks pass without this changed file, and it has a copy

    @cached_property
    def evidence(self) -> Evidence:
        evidence = build_evidence(self.comparisons, self.patch, self.extra_evidence)
        if self.dependencies.are_not_installed:
            return replace(evidence, notes=(*evidence.notes, _not_installed_message(self.dependencies)))
        return evidence

    @property
    def failing_named_checks(self) -> list[CheckComparison]:
        return [comparison for comparison in self.comparisons if comparison.check.named and not comparison.passes]

    @property
    def inconclusive_checks(self) -> list[CheckComparison]:
        return [comparison for comparison in self.comparisons if comparison.is_inconclusive]

    def tests_with(self, outcome: Outcome) -> list[str]:
        """Return the tests, of all checks, that have this outcome."""
        return display_names(self.comparisons, lambda comparison: comparison.names(outcome))

    def result(self, verdict: Verdict, summary: str) -> VerdictResult:
        """Return a verdict with the evidence attached."""
        return VerdictResult(verdict, summary, self.evidence)


def conversation_changed_nothing(facts: Facts) -> VerdictResult | None:
    """A conversation changed no file."""
    if not facts.is_conversation_without_patch:
        return None
    return facts.result(Verdict.UNVERIFIED, "The patch is empty, so no check was run.")


def review_has_no_patch(facts: Facts) -> VerdictResult | None:
    """The run is a review and has no patch."""
    if not facts.is_review_without_patch:
        return None
    if facts.reviewed_branch:
        return facts.reviewed_branch
    return facts.result(Verdict.UNVERIFIED, "A review changes nothing, so there is no patch to check.")


def setup_fails(facts: Facts) -> VerdictResult | None:
    """Setup fails with the patch."""
    if facts.setup_error is None:
        return None
    change = _describe_dependency_changes(facts.dependencies)
    return facts.result(Verdict.UNVERIFIED, f"{change}, and that cannot be installed. {facts.setup_error}")


def patch_is_empty(facts: Facts) -> VerdictResult | None:
    """The patch is empty."""
    if facts.patch.source or facts.patch.tests:
        return None
    return facts.result(Verdict.UNVERIFIED, "The patch is empty.")


def there_is_no_check(facts: Facts) -> VerdictResult | None:
    """There is no check."""
    if facts.comparisons:
        return None
    summary = "No check was named or detected, so nothing tested the patch. Name one with --check."
    return facts.result(Verdict.UNVERIFIED, summary)


def new_dependency_is_not_installed(facts: Facts) -> VerdictResult | None:
    """A new dependency is not installed.

    A check that fails only because it misses the dependency says nothing about the patch, so `failed` would be unfair.
    """
    if not facts.dependencies.are_not_installed:
        return None
    later_rules = RULES[RULES.index(new_dependency_is_not_installed) + 1 :]
    if _first_result(later_rules, facts).verdict is not Verdict.FAILED:
        return None
    failed_runs = [check.after for check in facts.evidence.checks if not check.after.passed]
    if not failed_runs or not all(MISSING_DEPENDENCY_OUTPUT.search(run.output) for run in failed_runs):
        return None
    summary = _not_installed_message(facts.dependencies)
    other_notes = tuple(note for note in facts.evidence.notes if note != summary)
    return VerdictResult(Verdict.UNVERIFIED, summary, replace(facts.evidence, notes=other_notes))


def patch_breaks_a_test(facts: Facts) -> VerdictResult | None:
    """The patch breaks a test."""
    broken = facts.evidence.broken
    if not broken:
        return None
    if set(broken) <= set(facts.evidence.new_tests):
        return facts.result(Verdict.FAILED, f"Of the patch's new tests, these fail: {quote_names(broken)}.")
    return facts.result(Verdict.FAILED, f"The patch breaks {quote_names(broken)}.")


def changed_tests_hide_a_failure(facts: Facts) -> VerdictResult | None:
    """The tests pass only because the patch changes them."""
    if not facts.tests_with(Outcome.REWRITTEN):
        return None
    changed = join_limited(facts.patch.edited_test_files) or "how they run"
    return facts.result(Verdict.UNVERIFIED, f"The tests pass only because the patch changes {changed}.")


def original_test_is_dropped(facts: Facts) -> VerdictResult | None:
    """An original test no longer runs."""
    dropped = dict.fromkeys(facts.tests_with(Outcome.DROPPED))
    if not dropped:
        return None
    return facts.result(Verdict.UNVERIFIED, f"With the patch, these no longer run: {quote_names(dropped)}.")


def named_check_still_fails(facts: Facts) -> VerdictResult | None:
    """A named check fails and nothing in it is fixed."""
    commands = [
        comparison.check.command
        for comparison in facts.failing_named_checks
        if not comparison.fixed and not comparison.is_inconclusive
    ]
    if not commands:
        return None
    return facts.result(Verdict.FAILED, f"Still failing with the patch: {quote_names(commands)}.")


def unreached_test_fails(facts: Facts) -> VerdictResult | None:
    """A test fails that the baseline never reached."""
    unreached = facts.tests_with(Outcome.UNREACHED)
    if not unreached:
        return None
    summary = f"Failing with the patch, and not reached without it: {quote_names(unreached)}."
    return facts.result(Verdict.UNVERIFIED, summary)


def patch_fixes_a_test(facts: Facts) -> VerdictResult | None:
    """The patch fixes a test, or changes one as expected, and every named check passes."""
    effects = []
    if facts.evidence.fixed:
        effects.append(f"fixes {quote_names(facts.evidence.fixed)}")
    if expected := dict.fromkeys(facts.tests_with(Outcome.EXPECTED_CHANGE)):
        effects.append(f"changes {quote_names(expected)} as expected")
    if not effects or facts.failing_named_checks:
        return None
    rest = "every check passes"
    if old_failures := len(facts.evidence.still_failing) or len(facts.inconclusive_checks):
        rest = f"breaks nothing, but leaves {pluralize(old_failures, 'old failure')}"
    return facts.result(Verdict.VERIFIED, f"The patch {', '.join(effects)}, and {rest}.")


def check_gives_no_answer(facts: Facts) -> VerdictResult | None:
    """A check gives no answer, both with and without the patch."""
    if not facts.inconclusive_checks:
        return None
    first = facts.inconclusive_checks[0]
    return facts.result(Verdict.UNVERIFIED, explain_inconclusive(first.check.command, first.reports.after.run))


def old_failures_remain(facts: Facts) -> VerdictResult | None:
    """Old failures remain."""
    failing_checks = [comparison.check.command for comparison in facts.comparisons if not comparison.passes]
    failures = facts.evidence.still_failing or failing_checks
    if not failures:
        return None
    return facts.result(Verdict.UNVERIFIED, f"Failing both with and without the patch: {quote_names(failures)}.")


def old_failure_is_flaky(facts: Facts) -> VerdictResult | None:
    """An old failure passed only on a second try."""

    def failed_both_first_tries(comparison: CheckComparison) -> list[str]:
        before = comparison.reports.before
        after = comparison.reports.after
        return sorted(
            name for name in comparison.flaky if before.status(name) in FAILING and after.status(name) in FAILING
        )

    flaky = display_names(facts.comparisons, failed_both_first_tries)
    if not flaky:
        return None
    summary = f"Failing without the patch, and only at times with it: {quote_names(flaky)}."
    return facts.result(Verdict.UNVERIFIED, summary)


def checks_run_another_copy(facts: Facts) -> VerdictResult | None:
    """The checks may be running another copy of the source."""
    copy = facts.installed_copy
    if not copy:
        return None
    summary = (
        f"The checks pass even without {copy.source_path}, and may be running the copy at {copy.installed_path}. "
        "Put the repository in its place with sandbox.workdir, or install the project as editable."
    )
    return facts.result(Verdict.UNVERIFIED, summary)


def every_check_passes(facts: Facts) -> VerdictResult:
    """Otherwise."""
    return facts.result(Verdict.PASSING, "Every check passes, but none depends on a change to the source.")


VerdictRule = Callable[[Facts], VerdictResult | None]

RULES: tuple[VerdictRule, ...] = (
    conversation_changed_nothing,
    review_has_no_patch,
    setup_fails,
    patch_is_empty,
    there_is_no_check,
    new_dependency_is_not_installed,
    patch_breaks_a_test,
    changed_tests_hide_a_failure,
    original_test_is_dropped,
    named_check_still_fails,
    unreached_test_fails,
    patch_fixes_a_test,
    check_gives_no_answer,
    old_failures_remain,
    old_failure_is_flaky,
    checks_run_another_copy,
    every_check_passes,
)


def judge(facts: Facts) -> VerdictResult:
    """Return the verdict of the first rule that applies. The last rule always does."""
    return _first_result(RULES, facts)


def _first_result(rules: Sequence[VerdictRule], facts: Facts) -> VerdictResult:
    return next(result for rule in rules if (result := rule(facts)))


def explain_inconclusive(command: str, run: CheckRun) -> str:
    """Say why a check gives no answer, and what to do about it."""
    cause = f"`{command}` {describe_run(run)} in the sandbox"
    if last_line := run.output.strip().rpartition("\n")[2]:
        cause += f" ({last_line[:_MAX_OUTPUT_LINE_LENGTH]})"
    return f"{cause}. {_ADVICE_BY_STATUS[run.status]}"


def _describe_dependency_changes(changes: DependencyChanges) -> str:
    if not changes.files:
        return "The patch changes what setup builds"
    text = f"The patch changes the dependencies in {join_limited(changes.files)}"
    if changes.added:
        added = join_limited((f"`{entry}`" for entry in changes.added), _MAX_DEPENDENCIES_SHOWN)
        text += f" ({added})"
    return text


def _not_installed_message(changes: DependencyChanges) -> str:
    change = _describe_dependency_changes(changes)
    return f"{change}, and nothing was installed for it. Give the commands for that in sandbox.setup."
