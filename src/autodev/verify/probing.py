"""Running a command so that any test runner within it reports each test, with nothing installed in the project.

The probes reach a runner through its environment, and so through any script or Makefile in between.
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

from autodev.core.outcome import CheckRun
from autodev.core.threads import in_thread
from autodev.sandbox.output import Output
from autodev.sandbox.protocol import Sandbox
from autodev.verify.organizer import organize
from autodev.verify.reports.collected import Collected
from autodev.verify.reports.report import Case, Report
from autodev.verify.status import status_with_tests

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


@dataclass(frozen=True)
class Watch:
    """Python statements whose running is to be noted, by their files and first lines."""

    lines: Mapping[str, Sequence[int]]
    by_test: bool = False


async def run_probed(
    sandbox: Sandbox, command: str, timeout: float, output_bytes: int, watch: Watch | None = None
) -> tuple[Report, Output]:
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
    found = await in_thread(Collected, packed, home, sandbox.root, command)
    output = _without_mentions(result.output, home)
    status = status_with_tests(command, replace(result, output=output), found.cases, found.is_unfinished, found.fault)
    text = organize(output, output_bytes, failed=status != "passed") + (found.fault and f"\n{found.fault}")
    counts = None if found.cases is None else dict(Counter(_counted(case) for case in found.cases.values()))
    run = CheckRun(status, result.exit_code, seconds, text, counts)
    return Report(run, found.cases or {}, _lines_run(found.notes, watch) if watch else None), output


@cache
def _installation() -> str:
    """A script, for a shell that has `home` set."""
    steps = ['mkdir -p "$home"/probes "$home"/reports; cd "$home"/probes']
    shims = []
    for probe in files("autodev.verify").joinpath("probes").iterdir():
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


def _lines_run(notes: str, watch: Watch) -> dict[str, dict[int, set[str]]] | None:
    ran: dict[int, dict[int, set[str]]] = {}
    for number, line, test in re.findall(r"^(-?\d{1,9}) (\d{1,9}) ?(.*)$", notes, re.MULTILINE):
        ran.setdefault(int(number), {}).setdefault(int(line), set()).add(test)
    return {path: ran.get(n, {}) for n, path in enumerate(watch.lines) if 0 not in ran.get(n, {})} if ran else None


def _counted(case: Case) -> str:
    return case.status if case.status in ("passed", "skipped") else "failed"


def _words(numbers: Sequence[int]) -> str:
    return " ".join(map(str, numbers))
