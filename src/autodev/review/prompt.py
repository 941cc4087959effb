"""What the reviewer is told: the changed files, what the checks showed, and as much of the diff as fits."""

import re
from collections.abc import Iterator

from autodev.config.loading import load_prompt
from autodev.core.results import VerdictResult
from autodev.core.text import join_limited, pluralize, replace_surrogates, truncate_middle
from autodev.verification.instrument import describe_run
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.objects import SnapshotStore

_MOST_CHARACTERS, _IF_WINDOW_UNKNOWN = 160_000, 40_000
_SECTION = re.compile(r"^(?=diff --git )", re.MULTILINE)
_HUNK = re.compile(r"@@ \S+ \+(\d+)")
# git takes a larger file for binary, and so never holds its lines in memory.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-tree", "-r", "--find-renames")


def write_objective(
    divergence: BranchDiff, trees: SnapshotStore, span: tuple[str, str], judgement: VerdictResult, window: int | None
) -> tuple[str, int]:
    """Returns it, and the number of files whose diff is left out. `window` is the model's, in tokens."""
    # A character for each token is about a third of the window. No compaction shortens an objective.
    room, commit = min(window or _IF_WINDOW_UNKNOWN, _MOST_CHARACTERS), divergence.commit[:12]
    files = trees.git(*_DIFF, "--numstat", *span).decode(errors="replace").split("\n")[:-1]
    listing = truncate_middle("\n".join(_counts(*line.split("\t", 2)) for line in files), room // 6)
    results = truncate_middle("\n".join(_results(judgement, room // 12)), room // 4)
    sections = _SECTION.split(trees.git(*_DIFF, "--patch", *span).decode(errors="replace"))[1:]
    shown = _fitting(sections, room - len(listing) - len(results))
    diff = "".join(shown[number] for number in sorted(shown))
    if left_out := len(sections) - len(shown):
        diff += (
            f"[The diff is too large, and lacks {pluralize(left_out, 'file')} of those listed. "
            f"Read each that matters with: git diff {commit} -- :/PATH]"
        )
    names = {"branch": divergence.branch, "base": divergence.base, "commit": commit}
    return replace_surrogates(load_prompt("review", **names, files=listing, results=results, diff=diff)), left_out


def _counts(added: str, removed: str, path: str) -> str:
    return f"{path} ({'binary, or over 1 MB' if added == '-' else f'+{added} -{removed}'})"


def _results(judgement: VerdictResult, output_room: int) -> Iterator[str]:
    evidence = judgement.evidence
    yield judgement.summary
    for check in evidence.checks:
        yield f"`{check.command}` {describe_run(check.before)} before the branch, and {describe_run(check.after)} with it."
    lists = {
        "Broken": evidence.broken,
        "Fixed": evidence.fixed,
        "Failing before the branch too": evidence.still_failing,
        "Tests that were changed or no longer run": evidence.changed_tests,
        "New tests that pass on the old source too": evidence.passing_before,
        "Changed lines that no test ran": [
            f"{path}:{join_limited(own)}" for path, own in evidence.lines_not_run.items()
        ],
    }
    yield from (f"{heading}: {join_limited(names, 20)}" for heading, names in lists.items() if names)
    for check in (check for check in evidence.checks if not check.after.passed):
        yield f"The output of `{check.command}` with the branch:\n{truncate_middle(check.after.output.strip(), output_room)}"


def _fitting(sections: list[str], room: int) -> dict[int, str]:
    """The smallest first, as the largest tend to be generated."""
    shown = {}
    for number, section in sorted(enumerate(sections), key=lambda pair: len(pair[1])):
        if len(section) > room or (room := room - len(text := "".join(_numbered(section)))) < 0:
            break
        shown[number] = text
    return shown


def _numbered(section: str) -> Iterator[str]:
    """A model that has to count lines from a hunk's header gets them wrong."""
    number = None
    for line in section.replace("\0", "").split("\n")[:-1]:
        if hunk := _HUNK.match(line):
            number = int(hunk[1])
        elif number is None:
            line = "" if line.startswith(("index ", "--- ", "+++ ")) else line
        elif line.startswith(("+", " ")):
            line, number = f"{number:5} {line}", number + 1
        else:
            line = f"{'':5} {line}"
        yield line and line.removesuffix("\r") + "\n"
