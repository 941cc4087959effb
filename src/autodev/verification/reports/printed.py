"""Parsers for the runners whose results are read from the text that they print: Bun, CTest and Automake."""

import posixpath
import re
from collections.abc import Iterator

from autodev.verification.reports.names import join_name
from autodev.verification.reports.report import Status
from autodev.verification.reports.rows import Row, Started, UnfinishedReport

_BUN_FILE = re.compile(r"(?:::group::)?(\S.*[._](?:test|spec)\.[cm]?[jt]sx?|\S+\.[cm]?[jt]sx?):")
_BUN_RESULT = re.compile(r"\((pass|fail|skip|todo)\) (.*?)(?: \[[\d.]+m?s\])?")
_BUN_RECAP = re.compile(r"\d+ tests? (skipped|todo|failed):")
_BUN_END = re.compile(r"Ran \d+ tests? across ")
_BUN_STATUSES: dict[str, Status] = {"pass": "passed", "fail": "failed"}

_CTEST_START = re.compile(r" +Start +\d+: (.+)")
_CTEST_RESULT = re.compile(r" *\d+/\d+ +Test +#\d+: (.{1,1000}?) \.*(?:   |\*\*\*)([A-Z].{0,100}?) +[\d.]+ sec")
_CTEST_END = re.compile(r"\d+% tests passed|No tests were found")
_CTEST_STATUSES: dict[str, Status] = {"Passed": "passed", "Skipped": "skipped", "Not Run (Disabled)": "skipped"}

_AUTOMAKE_RESULT = re.compile(r"(PASS|FAIL|SKIP|XFAIL|XPASS|ERROR): (\S+)(?: (\d+)\b)?(?: -)?(?: (.*))?")
_AUTOMAKE_STATUSES: dict[str, Status] = {"PASS": "passed", "SKIP": "skipped", "XFAIL": "skipped"}

# For each format, the lines that a command's output must all have to be read as that format.
_SIGNS = {
    "ctest": (rb"Test project ", rb" *\d+/\d+ +Test +#\d+: "),
    "bun": (rb"bun test v\d", rb"\((pass|fail)\) "),
    "automake": (rb"Testsuite summary for ", rb"# TOTAL: \d"),
    "tap": (rb"1\.\.\d+$", rb"(not )?ok( |$)"),
}


def format_of_output(output: bytes) -> str | None:
    """Return the format of the results in a command's output, if it shows any. This is for runners with no probe."""
    for name, signs in _SIGNS.items():
        if all(re.search(b"^" + sign, output, re.MULTILINE) for sign in signs):
            return name
    return None


def parse_bun(content: bytes) -> Iterator[Row]:
    """Parse what `bun test` prints. The probe adds a first line that names the current folder."""
    folder = ""
    file = ""
    printed: list[str] = []
    is_in_recap = False
    has_ended = False
    for line in _lines(content):
        if line.startswith("Folder: ") and not file:
            folder = line.removeprefix("Folder: ")
        elif line.startswith("bun test v"):
            is_in_recap = False
            has_ended = False
        elif _BUN_END.match(line):
            has_ended = True
        elif is_in_recap or _BUN_RECAP.fullmatch(line):
            is_in_recap = True
        elif heading := _BUN_FILE.fullmatch(line):
            yield from _bun_unhandled_error(file, printed)
            file = posixpath.normpath(posixpath.join(folder, heading[1]))
            printed = []
        elif result := _BUN_RESULT.fullmatch(line):
            yield from _bun_unhandled_error(file, printed)
            yield _bun_row(file, result[2].split(" > "), _BUN_STATUSES.get(result[1], "skipped"), printed)
            printed = []
        else:
            printed.append(line)
    yield from _bun_unhandled_error(file, printed)
    if not has_ended:
        raise UnfinishedReport


def _bun_row(file: str, titles: list[str], status: Status, printed: list[str]) -> Row:
    if status != "failed":
        return Row(join_name(file, *titles), status, file=file)
    if titles[-1] == "(unnamed)":  # a hook failed, and so the tests of its group did not run
        titles = titles[:-1]
        status = "unbuilt"
    return Row(join_name(file, *titles), status, "\n".join(printed).strip(), file)


def _bun_unhandled_error(file: str, printed: list[str]) -> Iterator[Row]:
    _, heading, rest = "\n".join(printed).partition("# Unhandled error between tests\n")
    if heading:
        message = rest.lstrip("-").partition("\n-----")[0]
        yield Row(file or "(unnamed)", "unbuilt", message.strip(), file)


def parse_ctest(content: bytes) -> Iterator[Row | Started]:
    """Parse what CTest prints. With --output-on-failure, a failing test's output follows its result."""
    results: dict[str, Row] = {}  # with --repeat, a test's last result counts
    running: dict[str, None] = {}
    printed: dict[str, list[str]] = {}
    last_output: list[str] = []
    has_ended = False
    for line in _lines(content):
        if result := _CTEST_RESULT.fullmatch(line):
            name = result[1].strip()
            running.pop(name, None)
            results[name] = Row(name, _CTEST_STATUSES.get(result[2], "failed"))
            last_output = [result[2]]
            printed[name] = last_output
        elif start := _CTEST_START.fullmatch(line):
            running[start[1]] = None
            last_output = []
            has_ended = False
        elif _CTEST_END.match(line):
            last_output = []
            has_ended = True
        else:
            last_output.append(line)
    for name, row in results.items():
        yield row._replace(message="\n".join(printed[name]).strip()) if row.status == "failed" else row
    if not has_ended:
        yield from map(Started, running)
        raise UnfinishedReport


def parse_automake(content: bytes) -> Iterator[Row]:
    """Parse what Automake's `make check` prints. With VERBOSE it repeats each failure, in a log after the summary."""
    seen = set()
    for line in _lines(content):
        result = _AUTOMAKE_RESULT.fullmatch(line)
        if not result or line in seen:
            continue
        seen.add(line)
        description = (result[4] or "").partition("# ")[0].strip()
        name = join_name(result[2], description or result[3] or "")
        status = _AUTOMAKE_STATUSES.get(result[1], "failed")
        yield Row(name, status, line if status == "failed" else "")


def _lines(content: bytes) -> list[str]:
    return [line.rstrip() for line in content.decode(errors="replace").split("\n")]
