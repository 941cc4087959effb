import json
import tomllib

import pytest

from autodev.languages.parts import format_of
from autodev.languages.registry import files_of
from autodev.verification.checks import Check
from autodev.verification.classify import classify_patch, with_tests_of
from autodev.workspace.git.objects import SnapshotStore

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


def split(project, old, new, check="true"):
    base = project.commit(old).git("rev-parse", "HEAD^{tree}").strip()
    tree = project.commit(new).git("rev-parse", "HEAD^{tree}").strip()
    trees = SnapshotStore(project / ".git")
    return classify_patch(trees.changes(base, tree), [Check(check, named=True)], trees, files_of(trees, base))


@pytest.mark.parametrize(
    ("check", "path", "kind"),
    [
        ("npm test", "packages/a/test/add.js", "changed_tests"),
        ("npm test", "src/__snapshots__/a.snap", "changed_tests"),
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
    patch = split(project, {path: "old", "src/lib.rs": "#[cfg(test)]\nmod proofs;"}, {path: "new"}, check)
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

    assert read(with_tests_of(path, version(1, 2), version(3, 4)).decode()) == read(version(1, 4).decode("utf-8-sig"))


def test_rust_is_divided_by_item():
    mixed = with_tests_of("src/lib.rs", (RUST % (1, 1, 1)).encode(), (RUST % (2, 3, 4)).encode())
    assert mixed.split() == (RUST % (1, 3, 4)).replace("{ 3 }\n}", "{ 3 }}").encode().split()
    assert b"test" not in format_of("lib.rs").divide(mixed)[0]


def test_tests_that_cannot_be_taken_out_are_named(project):
    source = "suite! {\n    #[test]\n    fn t() { assert!(%s) }\n}\n"
    patch = split(project, {"src/lib.rs": source % "false"}, {"src/lib.rs": source % "true"})
    assert (patch.undivided, len(patch.source), patch.tests) == (["src/lib.rs"], 1, [])
