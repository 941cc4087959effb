"""Reading findings out of a reviewer's text, and looking for each in the branch's files."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from autodev.workspace.git.objects import Blob, SnapshotStore

Severity = Literal["error", "warning", "note"]
# How the file and the line that a finding names relate to the branch's diff.
DiffRelation = Literal["changed", "unchanged", "deleted", "no_such_line", "no_such_file"]
# The words that reviewers use for each severity, the most serious first.
_SEVERITY_WORDS: dict[Severity, tuple[str, ...]] = {
    "error": ("error", "critical", "blocker", "high", "major", "bug"),
    "warning": ("warning", "medium"),
    "note": ("note", "notice", "low", "minor", "nit", "info", "suggestion"),
}
_SEVERITY_OF_WORD = {word: severity for severity, words in _SEVERITY_WORDS.items() for word in words}
_SEVERITY = "|".join(_SEVERITY_OF_WORD)
# PATH:LINE: SEVERITY: TEXT is asked for. Models add Markdown, move the severity and give ranges.
_FINDING = re.compile(
    rf"""\s{{0,8}}(?:(?:[-*+•]|\d+[.)]|\#+)\s+)?  # a bullet, a number or a heading's mark
    (?:[\[(*]{{0,3}}(?P<leading>{_SEVERITY})[\])*:]{{1,4}}\s+(?:-\s+)?)?  # a severity before the path
    [`*]{{0,3}}(?P<path>[^\s:`*][^:`*]{{0,400}}?)
    (?:(?::L?|`?,?\ lines?\ )(?P<line>\d{{1,9}})(?:[-\u2013]L?(?P<end>\d{{1,9}}))?(?::\d+)?|(?=[`*]{{0,3}}:))
    [`*]{{0,3}}[-:,\s\u2013\u2014]{{1,6}}(?:\*\*\s+)?  # what follows the path and its lines
    (?:[\[(*]{{0,3}}(?P<severity>{_SEVERITY})(?:[\])*:]{{1,4}}|\s+[-\u2013\u2014])[-\s\u2013\u2014]{{0,4}})?
    (?P<text>.*)""",
    re.VERBOSE | re.IGNORECASE,
)


@dataclass(frozen=True)
class Finding:
    """One remark of the reviewer's about a file. Its fields are the keys of the JSON."""

    file: str  # from the repository's root; as the reviewer wrote it if there is no such file
    line: int | None
    end_line: int | None
    severity: Severity
    message: str
    place: DiffRelation

    @property
    def location(self) -> str:
        """The finding's FILE, FILE:LINE or FILE:LINE-END."""
        if self.line is None:
            return self.file
        if self.end_line == self.line:
            return f"{self.file}:{self.line}"
        return f"{self.file}:{self.line}-{self.end_line}"


class FindingParser:
    """Finds the findings in a reviewer's text, and checks the file and the line of each against the branch."""

    def __init__(self, trees: SnapshotStore, tree_range: tuple[str, str], root: str, folder: str) -> None:
        """`root` is the repository's path as the reviewer saw it, and `folder` where its commands started."""
        old_tree, new_tree = tree_range
        self._trees = trees
        self._changes = {change.path: change for change in trees.changes(old_tree, new_tree)}
        self._blobs = trees.blobs(new_tree)
        self._paths = {*trees.files(new_tree), *self._changes}
        self._root = root
        self._folder = folder

    def read(self, texts: Sequence[str]) -> tuple[list[Finding], str]:
        """Return the distinct findings, the most serious first, and all the text that is in none of them."""
        findings: list[Finding] = []
        other_lines: list[str] = []
        for text in texts:
            in_finding = False
            in_code_block = False
            previous = ""
            for line in text.split("\n"):
                # In a finding's code block, PATH:LINE with no severity is probably quoted output.
                if finding := self._parse_line(line, needs_severity=in_code_block):
                    findings.append(finding)
                    in_finding = True
                    in_code_block = False
                elif in_finding and (in_code_block or _continues_finding(previous, line)):
                    findings[-1] = replace(findings[-1], message=f"{findings[-1].message}\n{line}")
                    if line.lstrip().startswith("```"):
                        in_code_block = not in_code_block
                else:
                    other_lines.append(line)
                    in_finding = False
                previous = line
        distinct = dict.fromkeys(replace(finding, message=finding.message.strip()) for finding in findings)
        severities = list(_SEVERITY_WORDS)
        ordered = sorted(distinct, key=lambda finding: severities.index(finding.severity))
        return ordered, "\n".join(other_lines).strip()

    def _parse_line(self, text: str, needs_severity: bool) -> Finding | None:
        """Return the finding that starts on this line, if one does."""
        found = _FINDING.match(text + " ")  # the space lets a line end right after its location
        if not found:
            return None
        severity_word = (found["severity"] or found["leading"] or "").lower()
        if needs_severity and not severity_word:
            return None
        written_path = found["path"]
        path = self._resolve_path(written_path)
        looks_like_path = bool(path or re.fullmatch(r"\S*[./][^\s\d]\S*", written_path))
        # Any two of these tell a finding from a sentence with a colon in it.
        signs = [looks_like_path, bool(found["line"]), bool(severity_word)]
        if signs.count(True) < 2:
            return None

        line = int(found["line"]) if found["line"] else None
        end_line = line
        if line and found["end"]:
            end_line = max(line, int(found["end"]))
        return Finding(
            file=path or written_path,
            line=line,
            end_line=end_line,
            severity=_SEVERITY_OF_WORD.get(severity_word, "warning"),
            message=found["text"].rstrip(),
            place=self._relation_to_diff(path, line, end_line) if path else "no_such_file",
        )

    def _resolve_path(self, written: str) -> str | None:
        """Return the file that the reviewer means, from the repository's root. A changed file is preferred."""
        relative = written.removeprefix(f"{self._root}/")
        without_diff_prefix = re.sub("^[ab]/", "", relative)
        candidates = map(posixpath.normpath, (relative, f"{self._folder}/{relative}", without_diff_prefix))
        existing = [path for path in candidates if path in self._paths]
        if existing:
            return next((path for path in existing if path in self._changes), existing[0])
        same_ending = [path for path in self._changes if path.endswith(f"/{relative}")]
        return same_ending[0] if len(same_ending) == 1 else None

    def _relation_to_diff(self, path: str, line: int | None, end_line: int | None) -> DiffRelation:
        change = self._changes.get(path)
        if change and not change.new:
            return "deleted"
        if line is None or end_line is None or path not in self._blobs:
            return "changed" if change else "unchanged"
        blob = Blob(0, self._blobs[path])
        content = self._trees.read([blob])[blob]
        line_count = content.removesuffix(b"\n").count(b"\n") + 1
        if not 1 <= line <= line_count:
            return "no_such_line"
        if not change:
            return "unchanged"
        if not change.old:
            return "changed"
        hunks = self._trees.changed_lines(change.old, blob)
        return "changed" if any(hunk.start <= end_line and line < hunk.stop for hunk in hunks) else "unchanged"


def _continues_finding(previous: str, line: str) -> bool:
    """Whether a line belongs to the finding above it. A finding ends where a paragraph starts that is not indented."""
    starts_paragraph = not previous.strip() and line != ""
    return not starts_paragraph or line.startswith((" ", "\t", "```"))
