import pytest


def edit(path, old, new):
    return "edit", {"path": path, "old": old, "new": new}


def test_an_edit_shows_the_lint_errors_that_it_brought_and_no_old_one(project):
    project.commit({"a.py": "x = 1\nprint(old)\n"})
    told = project.use(
        edit("a.py", "x = 1", "x = 1\ny = new"), edit("a.py", "print(old)", "print(old, x)"), edit("a.py", "new", "(")
    ).told()
    assert told[0].endswith("This edit brought lint errors:\na.py:2: F821 Undefined name `new`")
    assert told[1] == "Edited a.py at line 3."
    assert told[2].endswith("This edit brought syntax errors:\na.py:2: '(' was never closed")


def test_the_projects_own_lint_rules_hold(project):
    project.commit({"ruff.toml": 'lint.select = ["T20"]', "a.py": "x = 1\n"})
    assert "a.py:1: T201" in project.use(edit("a.py", "x = 1", "print(1)")).told()[0]


@pytest.mark.parametrize(
    ("path", "text"), [("a.rs", "fn a() { b(1); }"), ("a.ts", "let a: number = b(1);"), ("a.json", '{"a": [1]}')]
)
def test_a_syntax_error_is_shown_once(project, path, text):
    told = (
        project.commit({path: f"{text}\n"})
        .use(edit(path, "1", "[1"), ("insert", {"path": path, "line": 0, "content": " "}))
        .told()
    )
    assert f"syntax errors:\n{path}:1: " in told[0]
    assert "errors" not in told[1]
