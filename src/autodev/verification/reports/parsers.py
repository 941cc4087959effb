"""JUnit XML: pytest's, Maven's, and any other command's.

The readers, by the suffix that each probe gives its file. Each raises `ValueError` for a corrupt report.
"""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import get_args
from xml.etree.ElementTree import Element, ParseError, fromstring

from autodev.verification.reports.report import Row, Status, Unfinished

_PYTEST_DOCUMENT = re.compile(rb'(?<=>)(?=<\?xml version="1.0" encoding="utf-8"\?>)')
_GO: dict[str, Status] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
# A package with no tests gets only the compiler's heading.
_GO_UNBUILT = re.compile(
    rb'^FAIL\s+(\S+) \[\w+ failed\]$|^# (\S+)\n\S+\.go:\d|"ImportPath":"([^" ]+)","Action":"build-fail"', re.MULTILINE
)
_JEST: dict[str, Status] = {"passed": "passed", "failed": "failed"}
_CARGO_SUITE = re.compile(r"^ +(?:Running .*?(?<![^/\s])([^/\s]+?)(?:-\w{16})?\)?|Doc-tests (\S+))$", re.MULTILINE)
_CARGO_TEST = re.compile(r"test (\S+\.rs - .{0,500}?|\S+)(?: - [a-z ]+)? \.\.\. (ok|FAILED|ignored)?")
_CARGO_FAILURE = re.compile(r"^---- ([^\n]+) stdout ----\n(.*?)(?=^---- |^failures:$)", re.MULTILINE | re.DOTALL)
_DOC_LINE = re.compile(r" ?\(line \d+\)")  # it moves with every edit above it


def read_junit(content: bytes) -> Iterator[Row]:
    """Several runs of pytest may have written one document after another."""
    try:
        documents = [fromstring(document.lstrip()) for document in _PYTEST_DOCUMENT.split(content)]
    except (ParseError, LookupError) as error:
        raise ValueError(str(error)) from None
    for document in documents:
        for case in document.iter("testcase"):
            name, status, message = _row(case)
            # Subtests fail one by one. The message is given once, as it may hold all that the test printed.
            yield from [(name, status, "")] * (len(case.findall("failure")) - 1)
            yield name, status, message


def _row(case: Element) -> Row:
    parts = {child.tag: child for child in case}
    group, name, file = case.get("classname", ""), case.get("name", ""), case.get("file", "")
    module = file.removesuffix(".py").replace("/", ".")
    is_group = not name or (not group and name == module)
    if file and (is_group or f"{group}.".startswith(f"{module}.")):
        name = "::".join(filter(None, (file, *group[len(module) :].split("."), "" if is_group else name)))
    else:
        name = "::".join(filter(None, (group, name))) or "(unnamed)"
    if (fault := parts.get("failure", parts.get("error"))) is None:
        return name, "skipped" if "skipped" in parts or case.get("status") in ("notrun", "disabled") else "passed", ""
    status: Status = "unbuilt" if is_group else "failed"
    printed = parts["system-out"].text or "" if "system-out" in parts else ""
    printed = re.sub(r"(?m)^-+ Captured \w+ -+$", "", printed).strip()
    return name, status, (fault.text or fault.get("message", "")).strip() + (printed and f"\nIt printed:\n{printed}")


def read_rows(content: bytes) -> Iterator[Row]:
    """What the probes for unittest and `node --test` write."""
    rows = json.loads(b"[%b]" % content.strip().replace(b"\n", b","))
    if not rows or rows.pop() is not None:
        raise Unfinished
    for name, status, message in rows:
        if status not in get_args(Status):
            raise ValueError(f"{status!r} is no result")
        yield str(name), status, str(message)


def read_jest(content: bytes) -> Iterator[Row]:
    """Vitest writes the same."""
    if not content:
        raise Unfinished
    for file in json.loads(content)["testResults"]:
        tests = file["assertionResults"]
        for test in tests:
            name = "::".join(filter(None, (file["name"], *test["ancestorTitles"], test["title"])))
            message = re.sub(
                r"\n +at .*(node_modules|node:|<anonymous>\)).*", "", "\n".join(test["failureMessages"] or ())
            )
            yield name, _JEST.get(test["status"], "skipped"), message
        if file["status"] == "failed" and all(test["status"] != "failed" for test in tests):
            yield file["name"], "unbuilt", file["message"]


def read_go(content: bytes) -> Iterator[Row]:
    unbuilt = {b"".join(match).decode(errors="replace") for match in _GO_UNBUILT.findall(content)}
    yield from ((name, "unbuilt", "") for name in sorted(unbuilt))
    said: dict[tuple[str, str], list[str]] = defaultdict(list)
    ran, failed, broke_off = set[str](), set[str](), set[str]()
    for line in content.split(b"\n"):
        if not line.startswith(b"{") or b'"Action":"run"' in line or b'"Output":"=== ' in line:
            continue
        event = json.loads(line)
        action, package, test = event["Action"], event.get("Package", ""), event.get("Test", "")
        if action == "output":
            said[package, test].append(event["Output"])
            broke_off |= {package} if event["Output"].startswith("panic: ") else set()
        elif action in _GO and test:
            ran.add(package)
            failed |= {package} if action == "fail" else set()
            output = said.pop((package, test), ())
            yield f"{package}::{test}", _GO[action], "".join(output) if action == "fail" else ""
        elif action == "fail" and (package in broke_off or not (package in failed or package in unbuilt)):
            yield package, "cut_short" if package in ran else "unbuilt", ""


def read_cargo(content: bytes) -> Iterator[Row]:
    _, *parts = _CARGO_SUITE.split(content.decode(errors="replace"))
    for program, library, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if not re.search(r"^running \d+ tests?$", text, re.MULTILINE) and "error: test failed" not in text:
            continue  # a build script, or a test with a harness of its own
        results, _, failures = _DOC_LINE.sub("", text).partition("\nfailures:\n")
        said = dict(_CARGO_FAILURE.findall(failures))
        listed = set(re.findall(r"^    (\S.*)$", failures.rpartition("\nfailures:\n")[2], re.MULTILINE))
        has_ended = "\ntest result: " in text
        for name, result in _CARGO_TEST.findall(results):
            # With --nocapture, a test's own output stands between its name and its result.
            if result == "FAILED" or (not result and name in listed):
                yield f"{program or library}::{name}", "failed", said.get(name, "").strip()
            elif result or has_ended:
                yield f"{program or library}::{name}", "skipped" if result == "ignored" else "passed", ""
        if not has_ended:
            yield program or library, "cut_short", ""


READERS: dict[str, Callable[[bytes], Iterator[Row]]] = {
    "xml": read_junit,
    "rows": read_rows,
    "jest": read_jest,
    "go": read_go,
    "cargo": read_cargo,
}
