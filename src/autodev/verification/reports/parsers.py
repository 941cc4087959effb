"""A parser for each format in which test runners report. Each raises `ValueError` for a corrupt report."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import get_args
from xml.etree.ElementTree import Element, ParseError, fromstring

from autodev.verification.reports.names import join_name
from autodev.verification.reports.printed import parse_automake, parse_bun, parse_ctest
from autodev.verification.reports.report import Status
from autodev.verification.reports.rows import Row, Started, UnfinishedReport
from autodev.verification.reports.tap import parse_prove, parse_tap

_STATUSES = get_args(Status)

_PYTEST_DOCUMENT_START = re.compile(rb'(?<=>)(?=<\?xml version="1.0" encoding="utf-8"\?>)')
_MODULE_AND_CLASS = re.compile(r"(.+?)\.([A-Z].*)")
_PYTEST_CAPTURE_HEADING = re.compile(r"^-+ Captured \w+ -+$", re.MULTILINE)

_JEST_STATUSES: dict[str, Status] = {"passed": "passed", "failed": "failed"}
_JEST_LIBRARY_FRAME = re.compile(r"\n +at .*(node_modules|node:|<anonymous>\)).*")

_GO_STATUSES: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_GO_TEST_START = re.compile(r'"Action":"(run|pause|cont)","Package":"([^"]+)","Test":"([^"\\]+)"')
# Three ways in which Go names a package that does not build. One with no tests gets only the compiler's `# heading`.
_GO_UNBUILT = re.compile(
    rb'^FAIL\s+(\S+) \[\w+ failed\]$|^# (\S+)\n\S+\.go:\d|"ImportPath":"([^" ]+)","Action":"build-fail"', re.MULTILINE
)

_CARGO_SUITE = re.compile(r"^ +(?:Running .*?(?<![^/\s])([^/\s]+?)(?:-\w{16})?\)?|Doc-tests (\S+))$", re.MULTILINE)
_CARGO_TEST = re.compile(r"test (\S+\.rs - .{0,500}?|\S+)(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)?")
# With one thread, a test's name is printed when it starts. With more, only once it is slow.
_CARGO_RUNNING = re.compile(r"^test (\S+) (?:\.\.\. |has been running for)", re.MULTILINE)
_CARGO_FAILURE = re.compile(r"^---- ([^\n]+) stdout ----\n(.*?)(?=^---- |^failures:$)", re.MULTILINE | re.DOTALL)
# This part of a doctest's name changes with every edit above the doctest.
_CARGO_DOCTEST_LINE = re.compile(r" ?\(line \d+\)")


def parse_junit(content: bytes) -> Iterator[Row]:
    """Parse JUnit XML. Several runs of pytest may have written one document after another."""
    try:
        documents = [fromstring(document.lstrip()) for document in _PYTEST_DOCUMENT_START.split(content)]
    except (ParseError, LookupError) as error:
        raise ValueError(str(error)) from None
    for document in documents:
        for case in document.iter("testcase"):
            row = _junit_row(case)
            # Each failed subtest gets a row. Only one has the message, as it may hold all that the test printed.
            for _ in case.findall("failure")[1:]:
                yield row._replace(message="")
            yield row


def _junit_row(case: Element) -> Row:
    children = {child.tag: child for child in case}
    name, is_group = _junit_name(case)
    file = case.get("file", "")
    failure = children.get("failure", children.get("error"))
    if failure is None:
        is_skipped = "skipped" in children or case.get("status") in ("notrun", "disabled")
        return Row(name, "skipped" if is_skipped else "passed", file=file)
    message = (failure.text or failure.get("message", "")).strip()
    if "system-out" in children:
        printed = _PYTEST_CAPTURE_HEADING.sub("", children["system-out"].text or "").strip()
        if printed:
            message += f"\nIt printed:\n{printed}"
    return Row(name, "unbuilt" if is_group else "failed", message, file)


def _junit_name(case: Element) -> tuple[str, bool]:
    """Return the name of a `testcase`, and whether it stands for a whole file or class."""
    class_name = case.get("classname", "")
    name = case.get("name", "")
    file = case.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    is_group = not name or (not class_name and name == module)
    if file and (is_group or f"{class_name}.".startswith(f"{module}.")):
        # Rebuild pytest's name for the test, such as `tests/test_cart.py::TestCart::test_total`.
        parts = [file, *class_name[len(module) :].split(".")]
        if not is_group:
            parts.append(name)
        return join_name(*parts), is_group
    if file.endswith(".py") and (inherited := _MODULE_AND_CLASS.fullmatch(class_name)):
        # The class inherits the test from `file`, and pytest runs it by the class's file.
        return join_name(f"{inherited[1].replace('.', '/')}.py", *inherited[2].split("."), name), is_group
    return join_name(class_name, name) or "(unnamed)", is_group


def parse_rows(content: bytes) -> Iterator[Row | Started]:
    """Parse what the probes write: a JSON array on each line, and `null` at the end.

    An array holds a name, a status, a message and, if known, a file. The status "started", whose message may be the
    time, says that a test is running, until it has a result or the status "ended".
    """
    content = content.strip()
    is_finished = content.endswith(b"null")
    if not is_finished and not content.endswith(b'"]'):
        content = content.rpartition(b"\n")[0]  # the runner was killed while it wrote this line
    rows = json.loads(b"[%b]" % content.replace(b"\n", b","))
    if is_finished:
        rows.pop()
    running: dict[str, tuple[str, str]] = {}
    for name, status, message, *rest in rows:
        file = str(rest[0]) if rest else ""
        if status == "started":
            running[str(name)] = (file, str(message))
            continue
        running.pop(str(name), None)
        if status in _STATUSES:
            yield Row(str(name), status, str(message), file)
        elif status != "ended":
            raise ValueError(f"{status!r} is not a test's status")
    if not is_finished:
        for name, (file, time) in running.items():
            yield Started(name, file, float(time) if time else None)
        raise UnfinishedReport


def parse_jest(content: bytes) -> Iterator[Row]:
    """Parse the JSON report of Jest or Vitest."""
    if not content:
        raise UnfinishedReport
    for file in json.loads(content)["testResults"]:
        tests = file["assertionResults"]
        for test in tests:
            name = join_name(file["name"], *test["ancestorTitles"], test["title"])
            message = _JEST_LIBRARY_FRAME.sub("", "\n".join(test["failureMessages"] or ()))
            yield Row(name, _JEST_STATUSES.get(test["status"], "skipped"), message, file["name"])
        if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
            yield Row(file["name"], "unbuilt", file["message"], file["name"])


def parse_go(content: bytes) -> Iterator[Row | Started]:
    """Parse the events of `go test -json`, among which the compiler's plain text may stand."""
    unbuilt = {b"".join(groups).decode(errors="replace") for groups in _GO_UNBUILT.findall(content)}
    for package in sorted(unbuilt):
        yield Row(package, "unbuilt")

    printed: dict[tuple[str, str], list[str]] = defaultdict(list)
    ran_tests = set()
    has_failed_test = set()
    panicked = set()
    has_ended = set()
    lines = content.split(b"\n")
    if not lines[-1].endswith(b"}"):
        lines.pop()  # Go was killed while it wrote this line
    for line in lines:
        # Many events say only that a test has started. Skipping them unparsed saves time in a large suite.
        if not line.startswith(b"{") or b'"Action":"run"' in line or b'"Output":"=== ' in line:
            continue
        event = json.loads(line)
        action = event["Action"]
        package = event.get("Package", "")
        test = event.get("Test", "")
        if action in _GO_STATUSES:
            has_ended.add((package, test))
        if action == "output":
            printed[package, test].append(event["Output"])
            if event["Output"].startswith("panic: "):
                panicked.add(package)
        elif action in _GO_STATUSES and test:
            ran_tests.add(package)
            output = printed.pop((package, test), ())
            if action == "fail":
                has_failed_test.add(package)
            yield Row(f"{package}::{test}", _GO_STATUSES[action], "".join(output) if action == "fail" else "")
        elif action == "fail":
            is_explained = package in has_failed_test or package in unbuilt
            if package in panicked or not is_explained:
                yield Row(package, "cut_short" if package in ran_tests else "unbuilt")
    yield from _running_go_tests(content, has_ended)


def _running_go_tests(content: bytes, has_ended: set[tuple[str, str]]) -> Iterator[Started]:
    """Yield the tests that have started and not ended, except those that wait for their turn to run in parallel."""
    last_actions = {}
    for action, package, test in _GO_TEST_START.findall(content.decode(errors="replace")):
        last_actions[package, test] = action
    for (package, test), action in last_actions.items():
        if action != "pause" and (package, test) not in has_ended:
            yield Started(f"{package}::{test}")


def parse_cargo(content: bytes) -> Iterator[Row | Started]:
    """Parse the text that `cargo test` prints. It has a section for each test program and each library's doctests."""
    _, *parts = _CARGO_SUITE.split(content.decode(errors="replace"))
    for program, library, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        # A section with neither line is that of a build script, or of a test with a custom harness.
        if re.search(r"^running \d+ tests?$", text, re.MULTILINE) or "error: test failed" in text:
            yield from _cargo_suite_rows(program or library, text)


def _cargo_suite_rows(suite: str, text: str) -> Iterator[Row | Started]:
    results, _, failures = _CARGO_DOCTEST_LINE.sub("", text).partition("\nfailures:\n")
    messages = dict(_CARGO_FAILURE.findall(failures))
    listed_as_failed = set(re.findall(r"^    (\S.*)$", failures.rpartition("\nfailures:\n")[2], re.MULTILINE))
    has_ended = "\ntest result: " in text
    for name, result in _CARGO_TEST.findall(results):
        # With --nocapture, a test's output stands between its name and its result, so `result` is empty.
        if result == "FAILED" or (not result and name in listed_as_failed):
            yield Row(f"{suite}::{name}", "failed", messages.get(name, "").strip())
        elif result or has_ended:
            yield Row(f"{suite}::{name}", "skipped" if result == "ignored" else "passed")
    if not has_ended:
        yield Row(suite, "cut_short")
        ended = {name for name, result in _CARGO_TEST.findall(results) if result}
        for name in dict.fromkeys(_CARGO_RUNNING.findall(results)):
            if name not in ended:
                yield Started(f"{suite}::{name}")


# The key is the suffix that a probe gives to its report file.
PARSERS: dict[str, Callable[[bytes], Iterator[Row | Started]]] = {
    "xml": parse_junit,
    "rows": parse_rows,
    "jest": parse_jest,
    "go": parse_go,
    "cargo": parse_cargo,
    "progress": parse_rows,  # the results so far, beside a report that is written at the end
    "tap": parse_tap,
    "prove": parse_prove,
    "bun": parse_bun,
    "ctest": parse_ctest,
    "automake": parse_automake,
}
