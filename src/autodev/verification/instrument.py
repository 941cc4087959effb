"""Runs a command so that any test runner within it reports each test, and decides how the command ended.

Nothing is installed in the project. The files in probes/ reach a runner through environment variables, and so through
any script or Makefile in between. They live, with the reports that they write, in a temporary folder called `home`.
"""

import asyncio
import re
import secrets
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from shlex import quote

from autodev.core.concurrency import run_in_thread, shielded
from autodev.core.results import CheckRun, CheckStatus
from autodev.languages import registry
from autodev.sandbox.output import Output, organize, readable_text
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import ExecResult, Shell
from autodev.verification.reports.collect import CollectedReports, ReportSource, collect_reports
from autodev.verification.reports.report import FAILING, LinesRun, TestReport, TestResult

_HOUSEKEEPING_SECONDS = 120
_EXIT_NOT_EXECUTABLE = 126
_EXIT_NOT_FOUND = 127
_EXIT_BY_SIGNAL = range(129, 160)
_EXIT_PYTEST_FOUND_NO_TESTS = 5

# A pytest that its probe does not reach writes JUnit XML. That goes to a pipe, as a second run would overwrite a file.
_RUN_SCRIPT = """\
exec 9<>{pipe} 8<{pipe}; cat <&8 >{home}/reports/pytest.xml 9>&- & reader=$!
(
export PATH={home}/probes:$PATH PYTHONPATH={home}/probes${{PYTHONPATH:+:$PYTHONPATH}}
export NODE_OPTIONS="${{NODE_OPTIONS:+$NODE_OPTIONS }}"'--require "'{home}'/probes/preload.cjs"'
export PYTEST_ADDOPTS="${{PYTEST_ADDOPTS:+$PYTEST_ADDOPTS }}"{pytest_options}
export PERL_TEST_HARNESS_DUMP_TAP={home}/prove CTEST_OUTPUT_ON_FAILURE=1
eval {command}
) 8<&- 9>&-
status=$?; exec 9>&-; wait $reader; (exit $status)"""
_PYTEST_OPTIONS = (
    "-o junit_family=xunit1 -o junit_logging=system-out -o junit_log_passing_tests=false "
    "--continue-on-collection-errors --maxfail=0 --junitxml="
)
# Prints the probes' reports and every new XML file, as gzipped pairs of path and content that each end in a NUL.
_COLLECT_SCRIPT = r"""{{
[ -s {home}/reports/pytest.xml ] || rm -f {home}/reports/pytest.xml
shopt -s nullglob
{{ printf '%s\0' {home}/reports/*
find {home}/prove -type f -print0
find {root} {named} \( -name .git -o -name node_modules -o -name .venv \) -prune -o \
    -type f -name '*.xml' -newer {home}/started -print0; }} | sort -zuV |
while IFS= read -rd '' file; do [ -f "$file" ] && printf '%s\0' "$file" && tr -d '\0' <"$file" && printf '\0'; done |
gzip -1; rm -rf {home}; }} 2>/dev/null"""
_ABSOLUTE_XML_PATH = re.compile(r"""(?<![\w./-])/[^\s'";&|<>]+\.xml\b""")
_PYTEST_LACKS_JUNIT = re.compile(rb"error: unrecognized arguments: .*--junitxml=")
_SETS_PYTHONPATH = re.compile(r"(?:^|[;&(]|\benv|\bexport) *(?:\w+=[^\s'\"]* +)*PYTHONPATH=")
_RUNS_PYTEST = re.compile(
    r"(^|&&|;) *(PYTHONPATH=\S* )?(\S*python[\d.]* -m |(uv|poetry) run )?pytest( (?!--version|--help|-h\b)|$)"
)


@dataclass(frozen=True)
class CoverageRequest:
    """Asks to record which of some Python statements run."""

    lines: Mapping[str, Sequence[int]]  # the statements' first lines, by file
    by_test: bool = False  # also record which tests ran each


async def run_instrumented(
    sandbox: Sandbox,
    command: str,
    timeout: float,
    output_bytes: int,
    coverage: CoverageRequest | None = None,
    on_cancel: Callable[[TestReport], None] | None = None,
) -> tuple[TestReport, Output]:
    """Run a command with the probes. Return its report, whose output is cut to `output_bytes`, and its full output.

    After a timeout, the report has the tests that had finished. After a cancellation, `on_cancel` gets such a report.
    """
    home = f"{sandbox.tmp}/.autodev-{secrets.token_hex(4)}"
    await _install_probes(sandbox, home, coverage)
    shell = sandbox.shell()
    started = time.monotonic()
    try:
        result = await _execute(shell, home, command, timeout)
    except asyncio.CancelledError:
        if on_cancel:
            result = ExecResult(shell.cancelled_output, exit_code=None, background=Output(), restarted=True)
            report, _ = await shielded(_build_report(sandbox, home, command, result, started, output_bytes, coverage))
            on_cancel(report)
        raise
    finally:
        shell.close()
    return await _build_report(sandbox, home, command, result, started, output_bytes, coverage)


async def _build_report(
    sandbox: Sandbox,
    home: str,
    command: str,
    result: ExecResult,
    started: float,
    output_bytes: int,
    coverage: CoverageRequest | None,
) -> tuple[TestReport, Output]:
    """Make the report of a command that has just ended. `started` is by `time.monotonic`."""
    seconds = round(time.monotonic() - started, 3)
    reports = await _fetch_reports(sandbox, home, command, result)
    output = _without_report_paths(result.output, home)
    status = _status_with_reports(command, replace(result, output=output), reports)
    text = organize(output, output_bytes, failed=status != "passed")
    if reports.error:
        text += f"\n{reports.error}"
    run = CheckRun(status, result.exit_code, seconds, text, _count_tests(reports.cases))
    lines = _parse_coverage(reports.coverage, coverage) if coverage else None
    return TestReport(run, reports.cases or {}, lines, reports.running), output


def _pytest_pipe(home: str) -> str:
    # pytest expands this variable, which is set only inside a test. A pytest that a test starts then reports elsewhere.
    return f"{home}/pytest$PYTEST_CURRENT_TEST"


async def _install_probes(sandbox: Sandbox, home: str, coverage: CoverageRequest | None) -> None:
    if coverage and coverage.lines:
        fields = ["by test" if coverage.by_test else ""]
        for path, lines in coverage.lines.items():
            fields += [f"{sandbox.root}/{path}", " ".join(str(line) for line in lines)]
        await sandbox.write(f"{home}/probes/coverage-request", "\0".join(fields).encode(errors="surrogateescape"))
    script = f"home={quote(home)}; {_install_script()}; mkfifo {quote(_pytest_pipe(home))}"
    await sandbox.execute(script, _HOUSEKEEPING_SECONDS)


@cache
def _install_script() -> str:
    """Return the script that writes the probes, for a shell in which `home` is set."""
    steps = ['mkdir -p "$home"/probes "$home"/reports; cd "$home"/probes']
    wrappers = []
    for probe in files("autodev.verification").joinpath("probes").iterdir():
        if not probe.is_file():
            continue
        text = probe.read_text("utf-8")
        write = f"printf %s {quote(text)} >{probe.name}"
        if text.startswith("#!"):
            # A script wraps the program of the same name. It must not make a missing program look installed.
            write = f"type -P {probe.name} && {write}"
            wrappers.append(probe.name)
        steps.append(write)
    # The pause lets the file system's clock move on, so that every report is newer than `started`.
    return "; ".join([*steps, f"chmod -f +x {' '.join(wrappers)}", ": >../started", "sleep 0.01"])


async def _execute(shell: Shell, home: str, command: str, timeout: float) -> ExecResult:
    """Run the command in the probes' environment."""
    pipe = quote(_pytest_pipe(home))
    # A command that sets PYTHONPATH itself would lose the probes, so they are added to its value.
    command = _SETS_PYTHONPATH.sub(lambda match: f"{match[0]}{quote(home)}/probes:", command)

    async def attempt(pytest_options: str) -> ExecResult:
        script = _RUN_SCRIPT.format(
            home=quote(home), pipe=pipe, pytest_options=quote(pytest_options), command=quote(command)
        )
        return await shell.run(script, timeout)

    result = await attempt(_PYTEST_OPTIONS + pipe)
    if _PYTEST_LACKS_JUNIT.search(result.output.tail):
        return await attempt(pytest_options="")  # the project has turned off pytest's JUnit plug-in
    return result


async def _fetch_reports(sandbox: Sandbox, home: str, command: str, result: ExecResult) -> CollectedReports:
    """Read the reports that the command left in the sandbox, and delete `home`."""
    stopped_at = time.time() if result.exit_code is None else None
    is_output_complete = result.output.size == len(result.output.head)
    output = bytes(result.output.head) if is_output_complete else b""
    named_paths = " ".join(quote(path) for path in _ABSOLUTE_XML_PATH.findall(command))
    script = _COLLECT_SCRIPT.format(home=quote(home), root=quote(sandbox.root), named=named_paths)
    packed = await sandbox.execute(script, _HOUSEKEEPING_SECONDS)
    source = ReportSource(command, home, sandbox.root, output, stopped_at)
    return await run_in_thread(collect_reports, packed.output, source)


def _without_report_paths(output: Output, home: str) -> Output:
    """Remove the lines in which runners say where their report went. They are of no use to a reader."""
    is_complete = output.size == len(output.head)
    if not is_complete or b"/.autodev-" not in output.head:
        return output
    folder_name = home.rpartition("/")[2].encode()
    mention = rb"(?m)^.{0,40}(generated xml file:|written to:?) [^\n]{0,500}%b.*\n" % folder_name
    cleaned = Output()
    cleaned.add(re.sub(mention, b"", output.head))
    return cleaned


def _parse_coverage(text: str, request: CoverageRequest) -> LinesRun | None:
    """Read the lines `FILE_NUMBER LINE [TEST]` of probes/_autodev_lines.py. None if that probe never ran."""
    by_file: dict[int, dict[int, set[str]]] = {}
    for number, line, test in re.findall(r"^(-?\d{1,9}) (\d{1,9}) ?(.*)$", text, re.MULTILINE):
        by_file.setdefault(int(number), {}).setdefault(int(line), set()).add(test)
    if not by_file:
        return None
    lines_run = {path: by_file.get(number, {}) for number, path in enumerate(request.lines)}
    # Line 0 says that the file ran in a way that the probe cannot measure.
    return {path: lines for path, lines in lines_run.items() if 0 not in lines}


def _count_tests(cases: Mapping[str, TestResult] | None) -> dict[str, int] | None:
    if cases is None:
        return None
    statuses = (result.status if result.status in ("passed", "skipped") else "failed" for result in cases.values())
    return dict(Counter(statuses))


def status_of(command: str, result: ExecResult) -> CheckStatus:
    """Decide how a command ended from its exit code and its output alone."""
    if result.exit_code is None:
        return "timed_out"
    output = readable_text(result.output)
    if result.exit_code == 0:
        if registry.NO_TESTS_OUTPUT.search(output) and not registry.TESTS_RAN_OUTPUT.search(output):
            return "no_tests"
        return "passed"
    if result.exit_code in (_EXIT_NOT_EXECUTABLE, _EXIT_NOT_FOUND) or registry.NOT_INSTALLED_OUTPUT.match(output):
        return "not_runnable"
    if result.exit_code == _EXIT_PYTEST_FOUND_NO_TESTS and "pytest" in command:
        return "no_tests"
    return "no_tests" if registry.NO_TESTS_ERROR_OUTPUT.search(output) else "failed"


def _status_with_reports(command: str, result: ExecResult, reports: CollectedReports) -> CheckStatus:
    """Decide how a command ended, given its tests' results too. A failing test outranks an exit code of 0."""
    status = status_of(command, result)
    cases = reports.cases
    if status == "timed_out" or (status == "not_runnable" and not cases):
        return status
    if result.exit_code in _EXIT_BY_SIGNAL:
        return "crashed"
    if reports.error:
        return "bad_report"
    if cases == {} and result.exit_code == _EXIT_PYTEST_FOUND_NO_TESTS:
        return "no_tests"

    failures = [case.message for case in (cases or {}).values() if case.status in FAILING]
    if failures or status in ("failed", "not_runnable"):
        messages = failures or [readable_text(result.output)]
        return "needs_network" if all(registry.NO_NETWORK_OUTPUT.search(text) for text in messages) else "failed"
    if reports.is_unfinished:
        return "no_report"
    if cases is not None:
        return "passed" if any(case.status == "passed" for case in cases.values()) else "no_tests"
    # No runner reported. If pytest neither reported nor printed a result, something made it exit early.
    expects_report = status == "passed" and _RUNS_PYTEST.search(command)
    if expects_report and not registry.TESTS_RAN_OUTPUT.search(readable_text(result.output)):
        return "no_report"
    return status


def describe_run(run: CheckRun) -> str:
    """Say how a run ended, in words that follow its command in a sentence, such as "times out"."""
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
        "stopped": "is stopped before its end",
        "not_run": "is not run",
    }[run.status]
