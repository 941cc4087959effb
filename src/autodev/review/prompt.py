"""What the reviewer is told: the changed files, what the checks showed, and as much of the diff as fits."""

import re
from collections.abc import Iterator

from autodev.config.loading import load_prompt
from autodev.core.results import VerdictResult
from autodev.core.text import join_limited, pluralize, replace_surrogates, truncate_middle
from autodev.verification.instrument import describe_run
from autodev.workspace.git.merge_base import BranchDiff
from autodev.workspace.git.objects import SnapshotStore

_MAX_CHARACTERS = 160_000
_CHARACTERS_IF_WINDOW_UNKNOWN = 40_000
_START_OF_FILE_DIFF = re.compile(r"^(?=diff --git )", re.MULTILINE)
_HUNK_HEADER = re.compile(r"@@ \S+ \+(\d+)")
# git takes a larger file for binary, and so never holds its lines in memory.
_DIFF = ("-c", "core.bigFileThreshold=1m", "diff-tree", "-r", "--find-renames")


def write_objective(
    branch: BranchDiff, trees: SnapshotStore, tree_range: tuple[str, str], verdict: VerdictResult, window: int | None
) -> tuple[str, int]:
    """Return the reviewer's objective, and the number of files whose diff is left out.

    `window` is the model's context window, in tokens.
    """
    # A character for each token is about a third of the window. No compaction shortens an objective.
    budget = min(window or _CHARACTERS_IF_WINDOW_UNKNOWN, _MAX_CHARACTERS)
    commit = branch.commit[:12]
    numstat = trees.git(*_DIFF, "--numstat", *tree_range).decode(errors="replace")
    files = truncate_middle("\n".join(map(_describe_file, numstat.split("\n")[:-1])), budget // 6)
    results = truncate_middle("\n".join(_describe_checks(verdict, max_output=budget // 12)), budget // 4)

    patch = trees.git(*_DIFF, "--patch", *tree_range).decode(errors="replace")
    file_diffs = _START_OF_FILE_DIFF.split(patch)[1:]
    shown = _diffs_that_fit(file_diffs, budget - len(files) - len(results))
    diff = "".join(shown)
    left_out = len(file_diffs) - len(shown)
    if left_out:
        diff += (
            f"[The diff is too large, and lacks {pluralize(left_out, 'file')} of those listed. "
            f"Read each that matters with: git diff {commit} -- :/PATH]"
        )
    objective = load_prompt(
        "review", branch=branch.branch, base=branch.base, commit=commit, files=files, results=results, diff=diff
    )
    return replace_surrogates(objective), left_out


def _describe_file(numstat_line: str) -> str:
    added, removed, path = numstat_line.split("\t", 2)
    if added == "-":
        return f"{path} (binary, or over 1 MB)"
    return f"{path} (+{added} -{removed})"


def _describe_checks(verdict: VerdictResult, max_output: int) -> Iterator[str]:
    """Yield the verdict, its evidence, and up to `max_output` characters of each failing check's output."""
    evidence = verdict.evidence
    yield verdict.summary
    for check in evidence.checks:
        before = describe_run(check.before)
        after = describe_run(check.after)
        yield f"`{check.command}` {before} before the branch, and {after} with it."
    lines_not_run = [f"{path}:{join_limited(lines)}" for path, lines in evidence.lines_not_run.items()]
    lists = {
        "Broken": evidence.broken,
        "Fixed": evidence.fixed,
        "Failing before the branch too": evidence.still_failing,
        "Tests that were changed or no longer run": evidence.changed_tests,
        "New tests that pass on the old source too": evidence.passing_before,
        "Changed lines that no test ran": lines_not_run,
        "New lint findings": evidence.lint_findings,
    }
    for heading, names in lists.items():
        if names:
            yield f"{heading}: {join_limited(names, 20)}"
    for check in evidence.checks:
        if not check.after.passed:
            output = truncate_middle(check.after.output.strip(), max_output)
            yield f"The output of `{check.command}` with the branch:\n{output}"


def _diffs_that_fit(file_diffs: list[str], budget: int) -> list[str]:
    """Return as many of the files' diffs as fit in `budget` characters, with line numbers and in their order.

    The smallest are chosen first, as the largest tend to be generated.
    """
    chosen = {}
    for index, file_diff in sorted(enumerate(file_diffs), key=lambda pair: len(pair[1])):
        if len(file_diff) > budget:
            break
        text = "".join(line.removesuffix("\r") + "\n" for line in _number_lines(file_diff) if line)
        if len(text) > budget:
            break
        budget -= len(text)
        chosen[index] = text
    return [chosen[index] for index in sorted(chosen)]


def _number_lines(file_diff: str) -> Iterator[str]:
    """Yield a diff's lines with their numbers in the new file. A model that has to count lines gets them wrong."""
    number = None  # until the first hunk
    for line in file_diff.replace("\0", "").split("\n")[:-1]:
        if header := _HUNK_HEADER.match(line):
            number = int(header[1])
            yield line
        elif number is None:
            if not line.startswith(("index ", "--- ", "+++ ")):
                yield line
        elif line.startswith(("+", " ")):
            yield f"{number:5} {line}"
            number += 1
        else:
            yield f"{'':5} {line}"
