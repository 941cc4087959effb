"""Running a command so that any test runner within it reports each test, with nothing installed in the project.

The probes reach a runner through its environment, and so through any script or Makefile in between.

How a command ended, from its exit code, its output and its tests' results.
"""

import re
import secrets
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.resources import files
from shlex import quote

from autodev.core.concurrency import run_in_thread
from autodev.core.results import CheckRun, CheckStatus
from autodev.sandbox.output import Output, organize, readable_text
from autodev.sandbox.protocol import Sandbox
from autodev.sandbox.shell import ExecResult
from autodev.verification.reports.collect import Collected
from autodev.verification.reports.report import FAILING, TestReport, TestResult

_HOUSEKEEPING_SECONDS = 120
# pytest writes to a pipe, as a second run would overwrite a file. It expands the variable only within a test, whose
# own runs of pytest then report elsewhere.
_RUN = """\
exec 9<>{pipe} 8<{pipe}; cat <&8 >{home}/reports/pytest.xml 9>&- & reader=$!
(
export PATH={home}/probes:$PATH PYTHONPATH={home}/probes${{PYTHONPATH:+:$PYTHONPATH}}
export NODE_OPTIONS='--require "'{home}'/probes/jest.cjs"' PYTEST_ADDOPTS={pytest_options}
eval {command}
) 8<&- 9>&-
status=$?; exec 9>&-; wait $reader; (exit $status)"""
_PYTEST_OPTIONS = (
    "-o junit_family=xunit1 -o junit_logging=system-out -o junit_log_passing_tests=false "
    "--continue-on-collection-errors --maxfail=0 --junitxml="
)
_COLLECT = r"""{{
[ -s {home}/reports/pytest.xml ] || rm -f {home}/reports/pytest.xml
shopt -s nullglob
{{ printf '%s\0' {home}/reports/*
find {root} {named} \( -name .git -o -name node_modules -o -name .venv \) -prune -o \
    -type f -name '*.xml' -newer {home}/started -print0; }} | sort -zuV |
while IFS= read -rd '' file; do [ -f "$file" ] && printf '%s\0' "$file" && tr -d '\0' <"$file" && printf '\0'; done |
gzip -1; rm -rf {home}; }} 2>/dev/null"""
_HAS_NO_JUNIT = re.compile(rb"error: unrecognized arguments: .*--junitxml=")
_OWN_SEARCH_PATH = re.compile(r"(?:^|[;&(]|\benv|\bexport) *(?:\w+=[^\s'\"]* +)*PYTHONPATH=")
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


@dataclass(frozen=True)
class CoverageRequest:
    """Python statements whose running is to be noted, by their files and first lines."""

    lines: Mapping[str, Sequence[int]]
    by_test: bool = False


async def run_instrumented(
    sandbox: Sandbox, command: str, timeout: float, output_bytes: int, watch: CoverageRequest | None = None
) -> tuple[TestReport, Output]:
    home = f"{sandbox.tmp}/.autodev-{secrets.token_hex(4)}"
    pipe = f"{home}/pytest$PYTEST_CURRENT_TEST"
    if watch and watch.lines:
        entries = (part for path, lines in watch.lines.items() for part in (f"{sandbox.root}/{path}", _words(lines)))
        watched = "\0".join(["by test" * watch.by_test, *entries])
        await sandbox.write(f"{home}/probes/watched", watched.encode(errors="surrogateescape"))
    await sandbox.execute(f"home={quote(home)}; {_installation()}; mkfifo {quote(pipe)}", _HOUSEKEEPING_SECONDS)

    # A search path that the command sets for itself keeps the probes.
    kept = _OWN_SEARCH_PATH.sub(lambda start: f"{start[0]}{quote(home)}/probes:", command)
    for options in (_PYTEST_OPTIONS + quote(pipe), ""):
        script = _RUN.format(home=quote(home), pipe=quote(pipe), pytest_options=quote(options), command=quote(kept))
        started = time.monotonic()
        result = await sandbox.execute(script, timeout)
        if not _HAS_NO_JUNIT.search(result.output.tail):
            break
    seconds = round(time.monotonic() - started, 3)

    named = re.findall(r"""(?<![\w./-])/[^\s'";&|<>]+\.xml\b""", command)
    collect = _COLLECT.format(home=quote(home), root=quote(sandbox.root), named=" ".join(map(quote, named)))
    packed = (await sandbox.execute(collect, _HOUSEKEEPING_SECONDS)).output
    found = await run_in_thread(Collected, packed, home, sandbox.root, command)
    output = _without_mentions(result.output, home)
    status = status_with_tests(command, replace(result, output=output), found.cases, found.is_unfinished, found.fault)
    text = organize(output, output_bytes, failed=status != "passed") + (found.fault and f"\n{found.fault}")
    counts = None if found.cases is None else dict(Counter(_counted(case) for case in found.cases.values()))
    run = CheckRun(status, result.exit_code, seconds, text, counts)
    return TestReport(run, found.cases or {}, _lines_run(found.notes, watch) if watch else None), output


@cache
def _installation() -> str:
    """A script, for a shell that has `home` set."""
    steps = ['mkdir -p "$home"/probes "$home"/reports; cd "$home"/probes']
    shims = []
    for probe in files("autodev.verification").joinpath("probes").iterdir():
        if probe.is_file():
            name, text = probe.name, probe.read_text("utf-8")
            write = f"printf %s {quote(text)} >{name}"
            # A script stands in for the program of its name, and must not make a missing one look installed.
            if text.startswith("#!"):
                write = f"type -P {name} && {write}"
                shims.append(name)
            steps.append(write)
    # The pause lets the clock of the file system move on, so that a report is newer than the stamp.
    return "; ".join([*steps, f"chmod -f +x {' '.join(shims)}", ": >../started", "sleep 0.01"])


def _without_mentions(output: Output, home: str) -> Output:
    """Runners say where their report went, which is of no use to a reader."""
    if output.size != len(output.head):
        return output
    mention = rb"(?m)^.{0,40}(generated xml file:|written to:?) [^\n]{0,500}%b.*\n" % home.rpartition("/")[2].encode()
    (cleaned := Output()).add(re.sub(mention, b"", output.head) if b"/.autodev-" in output.head else bytes(output.head))
    return cleaned


def _lines_run(notes: str, watch: CoverageRequest) -> dict[str, dict[int, set[str]]] | None:
    ran: dict[int, dict[int, set[str]]] = {}
    for number, line, test in re.findall(r"^(-?\d{1,9}) (\d{1,9}) ?(.*)$", notes, re.MULTILINE):
        ran.setdefault(int(number), {}).setdefault(int(line), set()).add(test)
    return {path: ran.get(n, {}) for n, path in enumerate(watch.lines) if 0 not in ran.get(n, {})} if ran else None


def _counted(case: TestResult) -> str:
    return case.status if case.status in ("passed", "skipped") else "failed"


def _words(numbers: Sequence[int]) -> str:
    return " ".join(map(str, numbers))


def status_of(command: str, result: ExecResult) -> CheckStatus:
    exit_code, output = result.exit_code, readable_text(result.output)
    if exit_code is None:
        return "timed_out"
    if exit_code == 0:
        return "no_tests" if _NONE_RAN.search(output) and not _SOME_RAN.search(output) else "passed"
    if exit_code in (_NOT_EXECUTABLE, _NOT_FOUND) or _NOT_INSTALLED.match(output):
        return "not_runnable"
    found_nothing = (exit_code == _PYTEST_FOUND_NOTHING and "pytest" in command) or "No tests were found!!!" in output
    return "no_tests" if found_nothing else "failed"


def status_with_tests(
    command: str, result: ExecResult, cases: Mapping[str, TestResult] | None, is_unfinished: bool, fault: str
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
        return "needs_network" if all(map(_NO_NETWORK.search, failures or [readable_text(result.output)])) else "failed"
    is_silent = cases is None and status == "passed" and not _SOME_RAN.search(readable_text(result.output))
    if is_unfinished or (is_silent and _RUNS_PYTEST.search(command)):
        return "no_report"
    if cases is None:
        return status
    return "passed" if any(case.status == "passed" for case in cases.values()) else "no_tests"


def describe_run(run: CheckRun) -> str:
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
