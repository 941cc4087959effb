"""Sorting a patch's changes into source, tests, runner settings and scratch files."""

import json
import tomllib

import pytest

from autodev.languages.base import Files
from autodev.languages.registry import files_of, splitter_for
from autodev.verification.checks import Check
from autodev.verification.classify import classify_patch, combine_source_and_tests, find_scratch_files
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

RUST = """\
pub struct S;
impl S {
    pub fn n() -> u8 { %s }
    /// Only for tests.
    #[cfg(test)]
    fn expected() -> u8 { %s }
}
#[cfg(all(test, unix))]
mod tests { #[test] fn t() { assert_eq!(super::S::n(), %s); } }
"""


def classify(project, old, new, check="true"):
    base = project.commit(old).git("rev-parse", "HEAD^{tree}").strip()
    tree = project.commit(new).git("rev-parse", "HEAD^{tree}").strip()
    trees = SnapshotStore(project / ".git")
    return classify_patch(trees.changes(base, tree), [Check(check, named=True)], trees, files_of(trees, base))


@pytest.mark.parametrize(
    ("check", "path", "kind"),
    [
        ("npm test", "packages/a/test/add.js", "changed_tests"),
        ("npm test", "src/__snapshots__/a.snap", "changed_tests"),
        ("sh run.sh", "conftest.py", "changed_tests"),
        ("sh run.sh", "run.sh", "changed_tests"),
        ("sh run.sh", "check.py", "changed_tests"),
        ("python ci/validate_all.py", "ci/validate_all.py", "changed_tests"),
        ("cargo test", "src/proofs.rs", "changed_tests"),
        ("python app.py", "app.py", "source"),
        ("sh greet.sh | grep Hello", "greet.sh", "source"),
        ("pytest", "src/latest/contest.py", "source"),
        ("pytest", "tests/requirements.txt", "source"),
    ],
)
def test_what_decides_a_check_is_told_from_source(project, check, path, kind):
    patch = classify(project, {path: "old", "src/lib.rs": "#[cfg(test)]\nmod proofs;"}, {path: "new"}, check)
    assert [change.path for change in getattr(patch, kind)] == [path]


@pytest.mark.parametrize(
    ("path", "template", "read"),
    [
        (
            "pyproject.toml",
            "\ufeff[tool.pytest]\r\nx = {tests}\r\n\r\n[project]\r\ndependencies = [\r\n{source},\r\n]",
            tomllib.loads,
        ),
        ("Cargo.toml", "[dev-dependencies]\na = {source}\n[[test]] # one\nb = {tests}", tomllib.loads),
        ("package.json", '{{"scripts": {{"test": {tests}}}, "devDependencies": {{"a": {source}}}}}', json.loads),
        ("pom.xml", "<project><build>{tests}</build><dependencies>{source}</dependencies></project>", str),
    ],
)
def test_a_manifests_dependencies_are_source_and_its_runner_settings_are_not(path, template, read):
    def version(source, tests):
        return template.format(source=source, tests=tests).encode()

    combined = combine_source_and_tests(path, source_from=version(1, 2), tests_from=version(3, 4))
    assert read(combined.decode()) == read(version(1, 4).decode("utf-8-sig"))


def test_rust_is_split_by_item():
    mixed = combine_source_and_tests(
        "src/lib.rs", source_from=(RUST % (1, 1, 1)).encode(), tests_from=(RUST % (2, 3, 4)).encode()
    )
    assert mixed.split() == (RUST % (1, 3, 4)).replace("{ 3 }\n}", "{ 3 }}").encode().split()
    assert b"test" not in splitter_for("lib.rs").split(mixed)[0]


def test_tests_that_cannot_be_taken_out_are_named(project):
    source = "suite! {\n    #[test]\n    fn t() { assert!(%s) }\n}\n"
    patch = classify(project, {"src/lib.rs": source % "false"}, {"src/lib.rs": source % "true"})
    assert patch.unsplittable == ["src/lib.rs"]
    assert len(patch.source) == 1
    assert patch.tests == []


@pytest.mark.parametrize(
    ("path", "is_scratch"),
    [
        ("reproduce_issue.py", True),
        ("test_fix.py", True),
        ("run.log", True),
        ("src/debug.py", False),
        ("scratch.py", False),
        ("src/temperature.py", False),
        ("tests/test_new.py", False),
    ],
)
def test_scratch_files_are_told_from_work(path, is_scratch):
    blob = Blob(0, "")
    changes = [Change(path, None, blob), Change("app.py", blob, blob)]
    base = Files(["tests/test_app.py"], str)
    contents = {path: "", "app.py": "import debug"}
    found = find_scratch_files(changes, base, Files(contents, contents.get), objective="Write scratch.py.")
    assert found == ([path] if is_scratch else [])
