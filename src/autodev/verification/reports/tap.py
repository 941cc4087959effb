"""Parses the Test Anything Protocol, as tape, node-tap, AVA and Perl's tests write it.

TAP reports assertions, whose descriptions are often all alike. Where a runner groups them under a test's name, the
group is one result: under a comment for tape, and in a subtest for the others.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from autodev.verification.reports.names import join_name
from autodev.verification.reports.report import FAILING, Status
from autodev.verification.reports.rows import Row, UnfinishedReport

_POINT = re.compile(r"(ok|not ok)(?: (\d{1,9}))?(?: -)?(?: (.*))?")
_DIRECTIVE = re.compile(r"(?:^| )# ?(skip|todo|time=)", re.IGNORECASE)
_PLAN = re.compile(r"1\.\.(\d{1,9})(?: +#.*)?")
_START_OF_TAPE = re.compile(r"^TAP version 13\n# (?!Subtest)", re.MULTILINE)
_INDENT = 4
_MAX_DEPTH = 50
_MAX_DETAIL_LINES = 60


@dataclass
class _Point:
    """One line of `ok` or `not ok`, with what belongs to it."""

    name: str
    status: Status
    heading: str  # the last comment before it
    children: list["_Point"] | None  # None for a plain assertion
    details: list[str] = field(default_factory=list)


class _TapReader:
    """Builds the tree of points, line by line. A subtest's points come before the point that sums them up."""

    def __init__(self) -> None:
        self.points: dict[int, list[_Point]] = {0: []}  # those that await their parent, by depth
        self.planned: int | None = None
        self.bailed_out = False
        self._heading = ""
        self._last: _Point | None = None
        self._end_of_details = ""

    def read(self, line: str) -> None:
        text = line.lstrip(" ")
        indent = len(line) - len(text)
        depth = min(indent // _INDENT, _MAX_DEPTH)
        if self._end_of_details:
            if line == self._end_of_details:
                self._end_of_details = ""
            elif self._last and len(self._last.details) < _MAX_DETAIL_LINES:
                self._last.details.append(text)
        elif text == "---" and indent and self._last:
            self._end_of_details = " " * indent + "..."
        elif indent % _INDENT:
            return
        elif point := _POINT.fullmatch(text):
            self._add_point(point, depth)
        elif plan := _PLAN.fullmatch(text):
            self.points.setdefault(depth, [])
            if not depth:
                self.planned = (self.planned or 0) + int(plan[1])  # a script may run several programs
        elif text.startswith("# Subtest"):
            self.points.setdefault(depth + 1, [])
        elif line.startswith("# "):
            self._heading = line[2:].removeprefix("TODO ")
        elif text.startswith("Bail out!"):
            self.bailed_out = True

    def _add_point(self, match: re.Match[str], depth: int) -> None:
        siblings = self.points.setdefault(depth, [])
        description = match[3] or ""
        status: Status = "passed" if match[1] == "ok" else "failed"
        if directive := _DIRECTIVE.search(description):
            description = description[: directive.start()]
            if directive[1] != "time=":
                status = "skipped"
        name = description.strip() or match[2] or str(len(siblings) + 1)
        self._last = _Point(name, status, self._heading, children=self.points.pop(depth + 1, None))
        siblings.append(self._last)


def parse_tap(content: bytes) -> Iterator[Row]:
    """Parse the output of one or more programs. Lines that are not TAP are passed over."""
    text = content.decode(errors="replace").replace("\r\n", "\n")
    reader = _TapReader()
    for line in text.split("\n"):
        reader.read(line.rstrip())
    points = reader.points[0]
    if _START_OF_TAPE.search(text):
        yield from _rows_by_heading(points)
    else:
        for point in points:
            yield from _rows(point, parent="")
    if reader.bailed_out or reader.planned is None or len(points) < reader.planned:
        raise UnfinishedReport


def parse_prove(content: bytes) -> Iterator[Row]:
    """Parse the name of a Perl test file on the first line, and then the TAP that the file printed."""
    first_line, _, tap = content.partition(b"\n")
    file = first_line.decode(errors="replace")
    has_results = False
    try:
        for row in parse_tap(tap):
            has_results = True
            yield row._replace(name=join_name(file, row.name))
    except UnfinishedReport:
        yield Row(file, "cut_short" if has_results else "unbuilt")
        return
    if not has_results:
        yield Row(file, "skipped")


def _rows(point: _Point, parent: str) -> Iterator[Row]:
    name = join_name(parent, point.name)
    children = point.children or []
    if all(child.children is None for child in children):
        yield Row(name, point.status, _message([*children, point]) if point.status == "failed" else "")
        return
    rows = [row for child in children for row in _rows(child, name)]
    yield from rows
    if point.status == "failed" and not any(row.status in FAILING for row in rows):
        yield Row(name, "cut_short", _message([point]))


def _rows_by_heading(points: list[_Point]) -> Iterator[Row]:
    groups: dict[str, list[_Point]] = {}
    for point in points:
        groups.setdefault(point.heading or point.name, []).append(point)
    for heading, group in groups.items():
        statuses = {point.status for point in group}
        if "failed" in statuses:
            yield Row(heading, "failed", _message(group))
        else:
            yield Row(heading, "passed" if "passed" in statuses else "skipped")


def _message(points: list[_Point]) -> str:
    return "\n".join(line for point in points if point.status == "failed" for line in (point.name, *point.details))
