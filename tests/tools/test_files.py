import pytest

from autodev.store.apply import apply_run
from support.project import BUGGY


def test_the_file_commands_change_only_what_they_name(project):
    (project.commit({"f": "a\r\nb\r\nc\r\n", "old": "", "kept": ""}) / "link").symlink_to("kept")
    story = project.use(
        ("insert", {"path": "f", "line": 0, "content": "top"}),
        ("edit", {"path": "f", "old": "b\nc", "new": "B\nC"}),
        ("delete", {"path": "f", "lines": 2}),
        ("write", {"path": "f", "lines": [3, 3], "content": "x\ny\n"}),
        ("write-new", {"path": "sub/new", "content": "1\n"}),
        ("delete", {"path": "old"}),
        ("delete", {"path": "link"}),
    )
    assert story.told()[2] == "Deleted lines 2 of f. It now has 3 lines, so later lines have moved by -1."
    assert story.files == ["f", "link", "old", "sub/new"]
    apply_run(story.record)
    assert (project / "f").read_bytes() == b"top\r\nB\r\nx\r\ny\r\n"


def test_a_command_that_makes_no_sense_changes_nothing_and_says_why(project):
    cases = [
        ("write-new", {"path": "calc.py", "content": ""}, "already exists"),
        ("write", {"path": "calc.py", "content": "", "lines": "2-1"}, "not a range of this file, which has 2 lines"),
        ("delete", {"path": "calc.py", "lines": "2-3"}, "there is no line 3"),
        ("delete", {"path": "calc.py", "lines": "all"}, "not a line or a range"),
        ("delete", {"path": "missing"}, "No such file"),
        ("delete", {"path": "."}, "Is a directory"),
        ("insert", {"path": "calc.py", "line": 3, "content": "x"}, "from 0 to 2"),
        ("edit", {"path": "calc.py", "old": "a", "new": "x"}, "old matches 3 places"),
        ("ls", {"path": "missing"}, "Check the path"),
        ("grep", {"pattern": "a\0"}, "NUL"),
        ("run", {"path": "calc.py", "args": "'open"}, "Check the quotes"),
        ("test", {"target": "test_missing.py::test_add"}, "does not exist"),
        ("syntax", {"path": "notes.txt"}, "commands.syntax in autodev.yaml"),
    ]
    story = project.commit(BUGGY | {"notes.txt": ""}).use(*(case[:2] for case in cases), checks=("true",))
    for (_, _, said), told in zip(cases, story.told(), strict=True):
        assert said in told
    assert story.files == []


@pytest.mark.parametrize(
    ("name", "arguments", "found"),
    [
        ("grep", {"pattern": r"def\s+\w+\(a"}, "calc.py:1:def add(a, b):"),
        ("grep", {"pattern": r"add\(2"}, "test_calc.py:5:    assert add(2, 3) == 5"),
        ("grep", {"pattern": "-needle"}, "my docs/żółw.txt:1:-needle"),
        ("grep", {"pattern": "needle", "path": "ignored"}, "ignored/f:1:-needle"),
        ("grep", {"pattern": "$(touch x)"}, "No line matches."),
        ("grep", {"pattern": "z+", "path": "long"}, "long:1:" + "z" * 293 + " [cut]"),
        ("find", {"pattern": "test_*.py"}, "test_calc.py"),
        ("find", {"pattern": "**/*.txt"}, "my docs/żółw.txt"),
        ("find", {"pattern": "CALC"}, "calc.py\ntest_calc.py"),
        ("ls", {"path": "my docs"}, "żółw.txt"),
        ("cat", {"path": "calc.py", "lines": "2"}, "```\n     2\t    return a - b\n```"),
    ],
)
def test_searching_finds_tracked_and_new_files(project, name, arguments, found):
    project.commit(BUGGY | {".gitignore": "ignored", "long": "z" * 5_000_000})
    project.write({"my docs/żółw.txt": "-needle\r\n", "ignored/f": "-needle\n"})
    assert project.use((name, arguments), checks=("true",)).told() == [found]


def test_paths_are_from_the_starting_folder_and_many_results_are_cut(project):
    project.commit({"sub/many": "x\n" * 500, "top": ""})
    found, many = project.use(
        ("find", {"pattern": "top"}), ("grep", {"pattern": "x"}), directory=project / "sub"
    ).told()
    assert found == "../top"
    assert many[:9] == "many:1:x\n"
    assert many.rpartition("\n")[2] == "[300 more results. Narrow the search.]"


@pytest.mark.parametrize("path", [".", "ignored"])
def test_grep_says_what_is_wrong_with_a_pattern(project, path):
    project.commit({".gitignore": "ignored\n", "a.py": "add(2, 3)\n", "ignored/a.py": "add(2, 3)\n"})
    (told,) = project.use(("grep", {"pattern": "add(2", "path": path}), checks=("true",)).told()
    assert "missing closing parenthesis" in told
    assert "put \\ before it" in told


def test_write_saves_exactly_the_text_that_it_is_given(project):
    project.commit({"a.py": "import os\n\n\ndef here():\n    return os.curdir\n"})
    content = "def here():\n    return os.getcwd()\n"
    story = project.use(
        ("write", {"path": "a.py", "content": content}), ("bash", {"command": "cat a.py"}), checks=("true",)
    )
    assert story.told()[1] == f"[exit code 0]\n{content.rstrip()}"
