"""Merging many files at once gives what `git merge-file` gives for each."""

import random

import pytest

from autodev.workspace.git import line_merge
from autodev.workspace.git.line_merge import MergeInput, merge_lines

# Few different lines, so that a hunk could be in several places. Some look like a diff's own lines.
LINES = [
    b"a\n",
    b"a\n",
    b"b\n",
    b"\n",
    b"}\n",
    b"  c\r\n",
    b"\\ d\n",
    b"@@ -1 +1 @@\n",
    b"diff --git a/1 b/1\n",
    b"\xff\r",
]


def edited(lines, generator):
    lines = list(lines)
    for _ in range(generator.randint(1, 3)):
        start = generator.randint(0, len(lines))
        lines[start : start + generator.randint(0, 2)] = generator.choices(LINES, k=generator.randint(0, 2))
    return lines


def random_input(generator):
    old = generator.choices(LINES, k=generator.choice([0, 3, 20, 40, 400]))
    shared = edited(old, generator) if generator.random() < 0.3 else old
    return MergeInput(*map(b"".join, [old, edited(shared, generator), edited(shared, generator)]))


@pytest.mark.parametrize("count", [100, pytest.param(500, marks=pytest.mark.slow)])
def test_the_results_are_those_of_git_merge_file(tmp_path, count):
    generator = random.Random(count)
    files = [file for file in (random_input(generator) for _ in range(count)) if len(set(file)) == 3]
    expected = {file: line_merge._merge_file(tmp_path, file) for file in files}
    assert None in expected.values()
    assert merge_lines(files) == expected


def test_files_whose_changes_are_apart_start_no_git_of_their_own(monkeypatch):
    monkeypatch.delattr(line_merge, "_merge_file")
    files = [
        MergeInput(b"1\n%d\n3" % number, b"one\n%d\n3" % number, b"1\n%d\nthree" % number) for number in range(600)
    ]
    assert list(merge_lines(files).values()) == [b"one\n%d\nthree" % number for number in range(600)]


def test_binary_files_conflict():
    files = [MergeInput(b"1\n\0%d\n3" % number, b"x\n\0%d\n3" % number, b"1\n\0%d\ny" % number) for number in range(9)]
    assert set(merge_lines(files).values()) == {None}
