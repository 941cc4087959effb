"""How a command ended, from its exit code, its output and its tests' results."""

import re
from collections.abc import Mapping

from autodev.core.outcome import CheckRun, CheckStatus
from autodev.sandbox.shell import Result
from autodev.verify.organizer import readable
from autodev.verify.reports.report import FAILING, Case

_NOT_EXECUTABLE, _NOT_FOUND, _PYTEST_FOUND_NOTHING = 126, 127, 5
# How `python -m` and Cargo say it, as opposed to an import that fails in the project's code.
_NOT_INSTALLED = re.compile(
    r"\A\S*python[\d.]*: No module named \S+\s*\Z|\Aerror: (no such command|'cargo-\w+' is not installed)"
)
# Cargo, Go, Node, Jest and Mocha exit 0 when nothing ran.
_NONE_RAN = re.compile(
    r"^(running 0 tests|[#ℹ] pass 0|Tests: +\d+ skipped, \d+ total| +0 passing.*)$|\[no test(s to run| files)\]$",  # noqa: RUF001
    re.MULTILINE,
)
_SOME_RAN = re.compile(r"^running [1-9]|^ok .*[s)]$|\b[1-9]\d* passed|^[#ℹ] pass [1-9]", re.MULTILINE)  # noqa: RUF001
_SIGNALS = range(129, 160)
_NO_NETWORK = re.compile(
    r"Network is unreachable|Temporary failure in name resolution|Name or service not known|Could not resolve host"
    r"|\b(EAI_AGAIN|ENETUNREACH|ENOTCACHED|UnknownHostException)\b|disabled by GOPROXY=off|in offline mode"
    r"|you're using offline mode|--offline was specified|Refused by AutoDev's allowlist",
    re.IGNORECASE,
)
_RUNS_PYTEST = re.compile(
    r"(^|&&|;) *(PYTHONPATH=\S* )?(\S*python[\d.]* -m |(uv|poetry) run )?pytest( (?!--version|--help|-h\b)|$)"
)


def status_of(command: str, result: Result) -> CheckStatus:
    exit_code, output = result.exit_code, readable(result.output)
    if exit_code is None:
        return "timed_out"
    if exit_code == 0:
        return "no_tests" if _NONE_RAN.search(output) and not _SOME_RAN.search(output) else "passed"
    if exit_code in (_NOT_EXECUTABLE, _NOT_FOUND) or _NOT_INSTALLED.match(output):
        return "not_runnable"
    found_nothing = (exit_code == _PYTEST_FOUND_NOTHING and "pytest" in command) or "No tests were found!!!" in output
    return "no_tests" if found_nothing else "failed"


def status_with_tests(
    command: str, result: Result, cases: Mapping[str, Case] | None, is_unfinished: bool, fault: str
) -> CheckStatus:
    """`cases` is None if no runner reported. A failing test outranks an exit code of 0."""
    status = status_of(command, result)
    failures = [case.message for case in (cases or {}).values() if case.status in FAILING]
    if status == "timed_out" or (status == "not_runnable" and not cases):
        return status
    if result.exit_code in _SIGNALS:
        return "crashed"
    if fault:
        return "bad_report"
    if cases == {} and result.exit_code == _PYTEST_FOUND_NOTHING:
        return "no_tests"
    if failures or status in ("failed", "not_runnable"):
        return "needs_network" if all(map(_NO_NETWORK.search, failures or [readable(result.output)])) else "failed"
    is_silent = cases is None and status == "passed" and not _SOME_RAN.search(readable(result.output))
    if is_unfinished or (is_silent and _RUNS_PYTEST.search(command)):
        return "no_report"
    if cases is None:
        return status
    return "passed" if any(case.status == "passed" for case in cases.values()) else "no_tests"


def describe(run: CheckRun) -> str:
    """Words that follow the command."""
    return {
        "passed": "passes",
        "failed": f"fails (exit code {run.exit_code})" if run.exit_code else "has failing tests, although it exits 0",
        "timed_out": "times out",
        "not_runnable": "cannot start",
        "no_tests": "finds no tests",
        "crashed": f"crashes (exit code {run.exit_code})",
        "needs_network": "needs the network",
        "bad_report": "writes a report that cannot be read",
        "no_report": "exits 0 before its tests report",
    }[run.status]
