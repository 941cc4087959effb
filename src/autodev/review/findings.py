"""Reading findings out of a reviewer's words, and looking for each in the files."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from autodev.workspace.git.objects import Blob, SnapshotStore

Severity = Literal["error", "warning", "note"]
Place = Literal["changed", "unchanged", "deleted", "no_such_line", "no_such_file"]
_WORDS: dict[Severity, tuple[str, ...]] = {
    "error": ("error", "critical", "blocker", "high", "major", "bug"),
    "warning": ("warning", "medium"),
    "note": ("note", "notice", "low", "minor", "nit", "info", "suggestion"),
}
_SEVERITIES = {word: severity for severity, words in _WORDS.items() for word in words}
_SEVERITY = "|".join(_SEVERITIES)
# PATH:LINE: SEVERITY: TEXT is asked for. Models add Markdown, move the severity and give ranges.
_FINDING = re.compile(
    rf"""\s{{0,8}}(?:(?:[-*+•]|\d+[.)]|\#+)\s+)?
    (?:[\[(*]{{0,3}}(?P<leading>{_SEVERITY})[\])*:]{{1,4}}\s+(?:-\s+)?)?
    [`*]{{0,3}}(?P<path>[^\s:`*][^:`*]{{0,400}}?)
    (?:(?::L?|`?,?\ lines?\ )(?P<line>\d{{1,9}})(?:[-\u2013]L?(?P<end>\d{{1,9}}))?(?::\d+)?|(?=[`*]{{0,3}}:))
    [`*]{{0,3}}[-:,\s\u2013\u2014]{{1,6}}(?:\*\*\s+)?
    (?:[\[(*]{{0,3}}(?P<severity>{_SEVERITY})(?:[\])*:]{{1,4}}|\s+[-\u2013\u2014])[-\s\u2013\u2014]{{0,4}})?
    (?P<text>.*)""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Finding:
    file: str  # from the repository's root; as the reviewer wrote it if there is no such file
    line: int | None
    end_line: int | None
    severity: Severity
    message: str
    place: Place

    @property
    def location(self) -> str:
        end = f"-{self.end_line}" if self.end_line != self.line else ""
        return self.file if self.line is None else f"{self.file}:{self.line}{end}"


class FindingParser:
    def __init__(self, trees: SnapshotStore, span: tuple[str, str], root: str, folder: str) -> None:
        """`root` is the repository's path as the reviewer saw it, and `folder` where its commands started."""
        self._trees = trees
        self._changes = {change.path: change for change in trees.changes(*span)}
        self._blobs = trees.blobs(span[1])
        self._paths = {*trees.files(span[1]), *self._changes}
        self._root = root
        self._folder = folder

    def read(self, texts: Sequence[str]) -> tuple[list[Finding], str]:
        """Returns the findings, the most serious first, and every word that is in none of them."""
        findings: list[Finding] = []
        rest: list[str] = []
        for text in texts:
            is_open = is_fenced = False
            previous = ""
            for line in text.split("\n"):
                if finding := self._finding(line + " ", needs_severity=is_fenced and is_open):
                    findings.append(finding)
                    is_open, is_fenced = True, False
                elif is_open and (is_fenced or previous.strip() or line[:1] in " \t" or line.startswith("```")):
                    findings[-1] = replace(findings[-1], message=f"{findings[-1].message}\n{line}")
                    is_fenced ^= line.lstrip().startswith("```")
                else:
                    rest.append(line)
                    is_open = False
                previous = line
        distinct = dict.fromkeys(replace(finding, message=finding.message.strip()) for finding in findings)
        return sorted(distinct, key=lambda finding: list(_WORDS).index(finding.severity)), "\n".join(rest).strip()

    def _finding(self, text: str, needs_severity: bool) -> Finding | None:
        if not (found := _FINDING.match(text)):
            return None
        written, word = found["path"], (found["severity"] or found["leading"] or "").lower()
        path, line = self._resolve(written), int(found["line"]) if found["line"] else None
        is_like_a_path = path or re.fullmatch(r"\S*[./][^\s\d]\S*", written)
        # Any two of these tell a finding from a sentence with a colon in it.
        if sum(map(bool, (is_like_a_path, line is not None, word))) < 2 or (needs_severity and not word):
            return None
        end = line and max(line, int(found["end"] or line))
        place = self._place(path, line, end) if path else "no_such_file"
        return Finding(path or written, line, end, _SEVERITIES.get(word, "warning"), found["text"].rstrip(), place)

    def _resolve(self, written: str) -> str | None:
        relative = written.removeprefix(f"{self._root}/")
        guesses = map(posixpath.normpath, (relative, f"{self._folder}/{relative}", re.sub("^[ab]/", "", relative)))
        if exact := [path for path in guesses if path in self._paths]:
            return next((path for path in exact if path in self._changes), exact[0])
        endings = [path for path in self._changes if path.endswith(f"/{relative}")]
        return endings[0] if len(endings) == 1 else None

    def _place(self, path: str, line: int | None, end: int | None) -> Place:
        change = self._changes.get(path)
        if change and not change.new:
            return "deleted"
        if line is None or end is None or path not in self._blobs:
            return "changed" if change else "unchanged"
        blob = Blob(0, self._blobs[path])
        content = self._trees.read([blob])[blob]
        if not 1 <= line <= max(content.count(b"\n") + (not content.endswith(b"\n")), 1):
            return "no_such_line"
        if not change:
            return "unchanged"
        hunks = self._trees.changed_lines(change.old, blob) if change.old else [range(line, end + 1)]
        return "changed" if any(hunk.start <= end and line < hunk.stop for hunk in hunks) else "unchanged"
