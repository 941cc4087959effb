"""What one check shows about a patch, test by test.

Telling a test that has moved or has a new name from one that is gone.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace

from autodev.core.results import CheckResult
from autodev.verification.checks import Check
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.reports.report import FAILING, WHOLE_CHECK, TestReport

_UNSEEN = ("skipped", "absent")
_UNEXPECTED_SUCCESS = ("[XPASS(strict)]", "Unexpected success")
_PARAMETERS = re.compile(r"\[.*\]$|(?<=::Test)(\w*)/.*| #\d+$")


@dataclass(frozen=True)
class CheckReports:
    before: TestReport
    after: TestReport
    original: TestReport | None = None  # the new source with the original tests and runner settings
    unfixed: TestReport | None = None  # the old source with the patch's tests


@dataclass
class CheckComparison:
    """Lists of tests' names. `WHOLE_CHECK` stands for the check itself."""

    check: Check
    reports: CheckReports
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
    renamed: list[str] = field(default_factory=list)  # they passed, and new ones stand in their place
    unreached: list[str] = field(default_factory=list)  # they fail, and the baseline did not get as far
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


def compare(
    check: Check, reports: CheckReports, patch: ClassifiedPatch, flaky: Collection[str] = ()
) -> CheckComparison:
    finding = CheckComparison(check, reports, flaky)
    before, after, original = reports.before, reports.after, reports.original or reports.after
    if reports.original:
        before, original = follow_moves(before, after, original)
    for name in {**after.cases, **before.cases, **original.cases}:
        if name in flaky:
            continue
        if name in before.cases or (name in original.cases and before.status(name) != "absent"):
            _place_old(finding, name, before, original, patch)
        elif name in original.cases and before.failing and not _is_in(name, (c.path for c in patch.source)):
            # The baseline stopped at a failure before it came to this one.
            finding.unreached += [name] * (after.status(name) in FAILING)
            finding.rewritten += [name] * (after.status(name) not in FAILING and _fails(original, name))
        elif name in after.cases:
            _place_new(finding, name, patch)
    _place_groups(finding)
    gone = (name for name in finding.dropped if (before.status(name), after.status(name)) == ("passed", "absent"))
    newcomers = (name for name in after.cases if after.status(name) == "passed" and name not in before.cases)
    renamed = replaced(((name, original.status(name) == "passed") for name in gone), newcomers)
    finding.renamed, finding.dropped = sorted(renamed), [name for name in finding.dropped if name not in renamed]
    if WHOLE_CHECK not in flaky:
        _place_whole(finding, patch)
    return finding


def _place_old(
    finding: CheckComparison, name: str, before: TestReport, original: TestReport, patch: ClassifiedPatch
) -> None:
    after = finding.reports.after
    was, now, unfixed = before.status(name), after.status(name), (finding.reports.unfixed or before).status(name)
    if now in FAILING:
        if was in FAILING and not (was == now == "failed" and after.cases[name].times > before.cases[name].times):
            finding.still_failing += [name] * (name in after.cases)
        elif was == "passed" or name in after.cases:
            finding.broken.append(name)
    elif _fails(original, name):
        finding.rewritten += [name] * (was == "passed" or name in original.cases)
    elif now in _UNSEEN:
        finding.dropped += [name] * (was in ("passed", "failed"))
    elif was == "failed" and (original.status(name) != "passed" or _is_in(name, patch.changed_examples)):
        finding.rewritten.append(name)
    elif patch.source and ("failed" in (was, unfixed) or (was == "unbuilt" and unfixed != "passed")):
        finding.fixed.append(name)
        finding.unbuilt_before += [name] * ("failed" not in (was, unfixed))


def _place_new(finding: CheckComparison, name: str, patch: ClassifiedPatch) -> None:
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
    # One that is absent came with a new source file, unless only its parameters differ from run to run.
    elif unfixed in ("failed", "unbuilt") or (unfixed == "absent" and stem(name) == name):
        finding.fixed.append(name)
        finding.unbuilt_before += [name] * (unfixed != "failed")


def _place_groups(finding: CheckComparison) -> None:
    """Files, classes and packages that failed as a whole."""
    before, after = finding.reports.before, finding.reports.after
    # One that no longer builds says nothing that its tests do not.
    spoken_for = {after.group_of(name) for name in finding.broken if name not in after.cases}
    finding.broken = [name for name in finding.broken if name not in spoken_for]
    # One that now builds is mended only if a test in it runs.
    silent = _unbuilt(before) - _with_tests_run(before, after) - set(after.failing) - set(finding.rewritten)
    if after.status(WHOLE_CHECK) != "failed":
        finding.dropped += sorted(name for name in silent if re.search("test|spec", name, re.IGNORECASE))
    if (unfixed := finding.reports.unfixed) and not finding.fixed:
        # An existing test has come to use the new code, and there is no telling which.
        mended = sorted((_unbuilt(unfixed) & _with_tests_run(unfixed, after)) - set(after.failing))
        finding.fixed, finding.unbuilt_before = mended, list(mended)


def _place_whole(finding: CheckComparison, patch: ClassifiedPatch) -> None:
    """The check itself counts where no test accounts for its result."""
    before, after, original = finding.reports.before, finding.reports.after, finding.reports.original
    # Where the patch touches tests, the check may have failed before merely for the lack of them.
    unfixed = finding.reports.unfixed or before
    if finding.is_blocked:
        return
    if after.status(WHOLE_CHECK) == "failed":
        if before.status(WHOLE_CHECK) == "failed":
            finding.still_failing.append(WHOLE_CHECK)
        elif before.failing:
            finding.unreached.append(WHOLE_CHECK)
        elif not (finding.broken or finding.dropped):
            finding.broken.append(WHOLE_CHECK)
    elif after.run.status == "no_tests":
        finding.dropped += [WHOLE_CHECK] * (not finding.dropped)
    elif finding.passes and not finding.rewritten:
        gave_an_answer = unfixed.run.status not in ("no_report", "bad_report")
        if original and patch.changed_tests and original.status(WHOLE_CHECK) == "failed":
            finding.rewritten.append(WHOLE_CHECK)
        elif patch.source and not finding.fixed and gave_an_answer and unfixed.status(WHOLE_CHECK) == "failed":
            finding.fixed.append(WHOLE_CHECK)


def _fails(original: TestReport, name: str) -> bool:
    """A test that was marked as a known failure, and now passes, has not failed."""
    case = original.cases.get(name)
    return original.status(name) in FAILING and not (case and case.message.startswith(_UNEXPECTED_SUCCESS))


def _is_in(name: str, paths: Iterable[str]) -> bool:
    return any(path in name for path in paths)


def _unbuilt(report: TestReport) -> set[str]:
    return {name for name in report.failing if report.status(name) == "unbuilt"}


def _with_tests_run(earlier: TestReport, after: TestReport) -> set[str]:
    """Of the groups in `earlier`."""
    ran = (name for name, case in after.cases.items() if case.status != "skipped" and name not in earlier.cases)
    return set(filter(None, map(earlier.group_of, ran)))


def stem(name: str) -> str:
    """Without its parameters."""
    return _PARAMETERS.sub(r"\1", name)


def follow_moves(before: TestReport, after: TestReport, original: TestReport) -> tuple[TestReport, TestReport]:
    """`before` and `original`, with each test that the patch moves elsewhere under the name that it has there."""
    gone = _by_own_name(name for name in before.cases if name in original.cases and after.status(name) == "absent")
    come = _by_own_name(name for name in after.cases if name not in before.cases and name not in original.cases)
    if not (moves := {gone[own]: come[own] for own in gone.keys() & come.keys()}):
        return before, original

    def moved(report: TestReport) -> TestReport:
        return replace(report, cases={moves.get(name, name): case for name, case in report.cases.items()})

    return moved(before), moved(original)


def replaced(gone: Iterable[tuple[str, bool]], newcomers: Iterable[str]) -> set[str]:
    """Those of `gone` for which a newcomer stands: the same test with other parameters or in another module.

    Each comes with whether it still passes as it was. If so, any newcomer beside it will do.
    """
    stems = [_parts(stem(name)) for name in newcomers]
    by_place, by_name = Counter(place for place, _ in stems), Counter(own for _, own in stems)
    found = set()
    for name, still_passes in gone:
        place, own = _parts(stem(name))
        if by_name[own] > 0 or (still_passes and by_place[place] > 0):
            by_name[own] -= 1
            by_place[place] -= 1
            found.add(name)
    return found


def _by_own_name(names: Iterable[str]) -> dict[str, str]:
    """Without those that share one."""
    pairs = [(_parts(name)[1], name) for name in names]
    counts = Counter(own for own, _ in pairs)
    return {own: name for own, name in pairs if counts[own] == 1}


def _parts(name: str) -> tuple[str, str]:
    place, _, own = name.rpartition("::" if "::" in name else ".")
    return place, own
