"""Everything that the verdict rules may look at, and the phrases in which their summaries state it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from autodev.core.results import CheckRun, Evidence, NotRun, Verdict, VerdictResult
from autodev.core.text import join_limited, pluralize
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.dependencies import DependencyChanges
from autodev.verification.detection import ChosenChecks
from autodev.verification.evidence import build_evidence, display_names, quote_names, with_stages
from autodev.verification.installed_copies import InstalledCopy
from autodev.verification.instrument import describe_run
from autodev.verification.readiness import Obstacle
from autodev.verification.stage_plan import StageComparison
from autodev.verification.suite_run import RAN_IN_PART

_STATES_AN_ERROR = re.compile(r"(Error|error|ERROR)\b[^:]{0,30}:(?! /)|not found|\bE(NOTFOUND|AI_AGAIN|NOTCACHED)\b")
_MAX_DEPENDENCIES_SHOWN = 5


MAX_OUTPUT_LINE_LENGTH = 200
LEAVES_OUT = " This leaves out"  # the start of a summary's last sentence


@dataclass(frozen=True)
class Facts:
    """Everything that the rules may look at. `Verifier` finds these facts, and the rules only read them."""

    patch: ClassifiedPatch = field(default_factory=ClassifiedPatch)
    chosen: ChosenChecks = field(default_factory=ChosenChecks)
    comparisons: Sequence[CheckComparison] = ()  # one for each check of tests, or for each part of it that ran
    stages: Sequence[StageComparison] = ()  # one for each type checker, build and linter that ran
    cut_short: Sequence[NotRun] = ()  # what the budget, an earlier failure or an interrupt left out
    hanging_commands: Sequence[str] = ()  # the budget ended them, long after they had finished without the patch
    has_objective: bool = True
    named_failures: Mapping[str, str] = field(default_factory=dict)  # the objective names them; each has its message
    obstacle: Obstacle | None = None  # why a check imports an installed copy of the source
    install_command: str | None = None  # with which the user would install the patch's new dependencies
    extra_evidence: Evidence = field(default_factory=Evidence)  # coverage and scratch files, which decide nothing
    is_conversation_without_patch: bool = False
    is_review_without_patch: bool = False
    reviewed_branch: VerdictResult | None = None  # the verdict that the branch under review got
    setup_error: str | None = None  # why the setup commands fail with the patch
    dependencies: DependencyChanges = field(default_factory=DependencyChanges)
    hidden_files: Sequence[str] = ()  # left out as possible secrets, and every failure may come from their absence
    installed_copy: InstalledCopy | None = None  # the checks pass without this changed file, and it has a copy

    @cached_property
    def evidence(self) -> Evidence:
        evidence = with_stages(build_evidence(self.comparisons, self.patch, self.extra_evidence), self.stages)
        notes = [*evidence.notes, *self.chosen.notes]
        if self.dependencies.are_not_installed:
            notes.append(not_installed_message(self))
        silent = [
            comparison for comparison in self.comparisons if comparison.ran_no_test and not comparison.has_no_tests
        ]
        without_answer = [(comparison.check, comparison.reports.after.run) for comparison in silent]
        without_answer += [(stage.check, stage.after) for stage in self.stages if stage.gives_no_answer]
        not_run = [
            NotRun("check", check.command, f"it gives no answer, as it {describe_end(run)}")
            for check, run in without_answer
        ]
        not_run = [*self.chosen.untestable, *not_run, *self.cut_short, *self.chosen.skipped]
        listed = {*evidence.broken, *evidence.still_failing}
        unlisted = {name: message for name, message in self.named_failures.items() if name not in listed}
        return replace(
            evidence,
            still_failing=(*unlisted, *evidence.still_failing),
            messages=unlisted | evidence.messages,
            notes=tuple(dict.fromkeys(notes)),
            not_run=tuple(not_run),
        )

    @property
    def failing_named_checks(self) -> list[CheckComparison]:
        return [comparison for comparison in self.comparisons if comparison.check.named and not comparison.passes]

    @property
    def inconclusive_checks(self) -> list[CheckComparison]:
        """The checks that give no answer. A package that has no tests is none of them, if another's tests ran."""
        inconclusive = [comparison for comparison in self.comparisons if comparison.is_inconclusive]
        if len(inconclusive) == len(self.comparisons):
            return inconclusive
        return [comparison for comparison in inconclusive if comparison.check.named or not comparison.has_no_tests]

    @property
    def shows_an_effect(self) -> bool:
        """Whether the patch fixes a test, or changes one as the user expects."""
        return bool(self.evidence.fixed or self.tests_with(Outcome.EXPECTED_CHANGE))

    def tests_with(self, outcome: Outcome) -> list[str]:
        """Return the tests, of all checks, that have this outcome."""
        return display_names(self.comparisons, lambda comparison: comparison.names(outcome))

    def result(self, verdict: Verdict, summary: str) -> VerdictResult:
        """Return a verdict with the evidence attached."""
        return VerdictResult(verdict, summary, self.evidence)


def describe_end(run: CheckRun) -> str:
    """Say how a run ended, with the line of its output that most likely gives the cause."""
    text = f"{describe_run(run)} in the sandbox"
    lines = [line.strip() for line in run.output.splitlines() if line.strip()]
    errors = [line for line in lines if _STATES_AN_ERROR.search(line)]
    if lines:
        cause = errors[0] if errors else lines[-1]
        text += f" ({cause[:MAX_OUTPUT_LINE_LENGTH]})"
    return text


def describe_what_still_fails(facts: Facts) -> str:
    """Return words such as "2 old failures" for what fails although the verdict is good. Empty if nothing does."""
    failing_stages = [stage for stage in facts.stages if stage.after.status == "failed" and not stage.gives_no_answer]
    parts = []
    if facts.evidence.still_failing:
        parts.append(pluralize(len(facts.evidence.still_failing), "old failure"))
    if with_old_errors := [stage.check.command for stage in failing_stages if not stage.new_findings]:
        parts.append(f"the old errors of {quote_names(with_old_errors)}")
    if findings := sum(len(stage.new_findings) for stage in failing_stages):
        parts.append(pluralize(findings, "new lint finding"))
    return " and ".join(parts)


def describe_not_run(facts: Facts) -> str:
    """Return a sentence, with a space before it, on what the verdict left out. Empty if it left out nothing."""
    not_run = facts.evidence.not_run
    if not not_run:
        return ""
    parts = []
    if whole := [entry.name for entry in not_run if entry.kind != "file" and not entry.reason.endswith(RAN_IN_PART)]:
        parts.append(quote_names(whole))
    if in_part := [entry.name for entry in not_run if entry.reason.endswith(RAN_IN_PART)]:
        files = [entry for entry in not_run if entry.kind == "file"]
        amount = pluralize(len(files), "test file") if files else "a part"
        parts.append(f"{amount} of {quote_names(in_part)}")
    names = ", and ".join(parts) or pluralize(len(not_run), "test file")
    cause = f" ({facts.cut_short[0].reason.removesuffix(RAN_IN_PART)})" if facts.cut_short else ""
    return f"{LEAVES_OUT} {names}{cause}."


def describe_dependency_changes(changes: DependencyChanges) -> str:
    if not changes.files:
        return "The patch changes what setup builds"
    text = f"The patch changes the dependencies in {join_limited(changes.files)}"
    if changes.added:
        added = join_limited((f"`{entry}`" for entry in changes.added), _MAX_DEPENDENCIES_SHOWN)
        text += f" ({added})"
    return text


def not_installed_message(facts: Facts) -> str:
    change = describe_dependency_changes(facts.dependencies)
    advice = "Give the commands for that in sandbox.setup"
    if facts.install_command:
        advice += f", or run `{facts.install_command}` with the patch in place and verify it again"
    return f"{change}, and nothing was installed for it. {advice}."
