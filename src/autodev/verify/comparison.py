"""What one check shows about a patch, test by test."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from autodev.core.outcome import CheckResult
from autodev.verify.checks import Check
from autodev.verify.reports.report import FAILING, WHOLE, Report
from autodev.verify.split import Split

_UNSEEN = ("skipped", "absent")
_PARAMETERS = re.compile(r"\[.*\]$|(?<=::Test)(\w*)/.*| #\d+$")


@dataclass(frozen=True)
class Reports:
    before: Report
    after: Report
    original: Report | None = None  # the new source with the original tests and runner settings
    unfixed: Report | None = None  # the old source with the patch's tests


@dataclass
class Finding:
    """Lists of tests' names. `WHOLE` stands for the check itself."""

    check: Check
    reports: Reports
    flaky: Collection[str]
    fixed: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    new: list[str] = field(default_factory=list)
    unbuilt_before: list[str] = field(default_factory=list)  # of `fixed`
    passing_before: list[str] = field(default_factory=list)  # of `new`
    from_source: list[str] = field(default_factory=list)  # new, but within the source, so never run without it
    rewritten: list[str] = field(default_factory=list)  # they fail as they were, and no longer do
    dropped: list[str] = field(default_factory=list)  # they no longer run
    is_partial: bool = False  # only the related tests ran

    @property
    def result(self) -> CheckResult:
        reports = self.reports
        extra = (report.run if report else None for report in (reports.original, reports.unfixed))
        return CheckResult(self.check.command, self.check.named, reports.before.run, reports.after.run, *extra)

    @property
    def is_blocked(self) -> bool:
        """A check that gives no answer, and gave none before the patch either, says nothing about the patch."""
        before, after = self.reports.before.run.status, self.reports.after.run.status
        return after not in ("passed", "failed") and (after == before or {after, before} <= {"no_tests", "no_report"})

    @property
    def passes(self) -> bool:
        after = self.reports.after
        return after.run.passed or bool(after.failing and all(name in self.flaky for name in after.failing))


def compare(check: Check, reports: Reports, patch: Split, flaky: Collection[str] = ()) -> Finding:
    finding = Finding(check, reports, flaky)
    before, after, original = reports.before, reports.after, reports.original or reports.after
    for name in {**after.cases, **before.cases, **original.cases}:
        if name in flaky:
            continue
        if name in before.cases or (name in original.cases and before.status(name) != "absent"):
            _place_old(finding, name, patch)
        elif name in after.cases:
            _place_new(finding, name, patch)
    _forgive_renaming(finding)
    if WHOLE not in flaky:
        _place_whole(finding, patch)
    # A file that does not build says nothing that its tests do not.
    groups = {after.group_of(name) for name in finding.broken if name not in after.cases}
    finding.broken = [name for name in finding.broken if name not in groups]
    return finding


def _place_old(finding: Finding, name: str, patch: Split) -> None:
    reports = finding.reports
    before, after = reports.before.status(name), reports.after.status(name)
    original = (reports.original or reports.after).status(name)
    unfixed = (reports.unfixed or reports.before).status(name)
    if after in FAILING:
        if before in FAILING:
            finding.still_failing += [name] * (name in reports.after.cases)
        elif before == "passed" or name in reports.after.cases:
            finding.broken.append(name)
    elif original in FAILING:
        finding.rewritten += [name] * (before == "passed" or name in (reports.original or reports.after).cases)
    elif after in _UNSEEN:
        # A file that did not build and now does is absent too, as its tests stand for it.
        finding.dropped += [name] * (before in ("passed", "failed"))
    elif before == "failed" and (original != "passed" or any(path in name for path in patch.changed_examples)):
        finding.rewritten.append(name)
    elif patch.source and ("failed" in (before, unfixed) or (before == "unbuilt" and unfixed != "passed")):
        finding.fixed.append(name)
        finding.unbuilt_before += [name] * ("failed" not in (before, unfixed))


def _place_new(finding: Finding, name: str, patch: Split) -> None:
    reports = finding.reports
    after = reports.after.status(name)
    if after in FAILING:
        finding.broken.append(name)
    finding.new += [name] * (after in ("passed", "failed"))
    if after != "passed" or not patch.source:
        return
    if name in (reports.original or reports.after).cases or not reports.unfixed:
        finding.from_source.append(name)
    elif (unfixed := reports.unfixed.status(name)) == "passed":
        finding.passing_before.append(name)
    elif unfixed in ("failed", "unbuilt", "absent"):
        finding.fixed.append(name)
        finding.unbuilt_before += [name] * (unfixed != "failed")


def _forgive_renaming(finding: Finding) -> None:
    """A test that passed may go where a new one takes its place."""
    before, after, original = finding.reports.before, finding.reports.after, finding.reports.original
    newcomers = [name for name in finding.new if after.status(name) == "passed"]
    spare, by_stem, dropped = len(newcomers), Counter(map(_stem, newcomers)), []
    for name in finding.dropped:
        still_holds = original and original.status(name) == "passed"
        may_go = before.status(name) == "passed" and after.status(name) == "absent"
        if may_go and spare and (still_holds or by_stem[_stem(name)] > 0):
            spare -= 1
            by_stem[_stem(name)] -= 1
        else:
            dropped.append(name)
    finding.dropped = dropped


def _stem(name: str) -> str:
    return _PARAMETERS.sub(r"\1", name).rpartition("::")[2]


def _place_whole(finding: Finding, patch: Split) -> None:
    """The check itself counts where no test accounts for its result."""
    before, after, original = finding.reports.before, finding.reports.after, finding.reports.original
    # Where the patch touches tests, the check may have failed before merely for the lack of them.
    unfixed = finding.reports.unfixed or before
    if finding.is_blocked:
        return
    if after.status(WHOLE) == "failed":
        if before.run.status not in ("passed", "no_tests"):
            finding.still_failing.append(WHOLE)
        elif not (finding.broken or finding.dropped):
            finding.broken.append(WHOLE)
    elif after.run.status == "no_tests":
        finding.dropped += [WHOLE] * (not finding.dropped)
    elif finding.passes and not finding.rewritten:
        if original and patch.changed_tests and original.status(WHOLE) == "failed":
            finding.rewritten.append(WHOLE)
        elif patch.source and not finding.fixed and _fails_beyond_its_tests(unfixed, after):
            finding.fixed.append(WHOLE)


def _fails_beyond_its_tests(unfixed: Report, after: Report) -> bool:
    if unfixed.run.status in ("no_report", "bad_report"):
        return False
    return unfixed.status(WHOLE) == "failed" or any(name not in after.cases for name in unfixed.failing)
