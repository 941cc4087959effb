"""Sets apart the patch's tests that fail only because they import something that is not installed."""

import re
from dataclasses import replace

from autodev.languages.base import Files
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.compare import CheckComparison, Outcome
from autodev.verification.reports.report import FAILING, TestReport

_MISSING_MODULE = re.compile(r"No module named '(\w+)'|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)'")


def excuse_missing_modules(comparison: CheckComparison, patch: ClassifiedPatch, files: Files) -> CheckComparison:
    """Return the comparison with such tests marked. If the new source is what needs the module, they stay broken."""
    reports = comparison.reports
    if not patch.tests:
        return comparison
    on_old_source = reports.with_old_source if patch.source else reports.after
    missing = {}
    for name in comparison.broken:
        module = _missing_module(reports.after, name)
        fails_in_its_old_form = reports.with_old_tests and reports.with_old_tests.status(name) in FAILING
        if module and on_old_source and _missing_module(on_old_source, name) == module and not fails_in_its_old_form:
            missing[name] = module
    in_repository = {module for module in set(missing.values()) if _is_in_repository(module, files)}
    missing = {name: module for name, module in missing.items() if module not in in_repository}
    outcomes = [(name, Outcome.NO_ANSWER if name in missing else outcome) for name, outcome in comparison.outcomes]
    return replace(comparison, outcomes=outcomes, missing_modules=sorted(set(missing.values())))


def _missing_module(report: TestReport, name: str) -> str | None:
    result = report.result_of(name)
    match = _MISSING_MODULE.search(result.message) if result else None
    return (match[1] or match[2]) if match else None


def _is_in_repository(module: str, files: Files) -> bool:
    pattern = re.compile(rf"(^|/){re.escape(module.rpartition('/')[2])}(/|\.\w+$)")
    return any(pattern.search(path) for path in files.paths)
