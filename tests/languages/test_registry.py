"""What the languages answer together, and that a new one needs one file and one line."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import autodev
from autodev.languages import registry
from autodev.languages.syntax import syntax_errors

TOY_LANGUAGE = r"""
from autodev.languages.base import Grammar, Project

class Toy(Project):
    markers = ("toy.project",)
    suffixes = (".toy",)
    image = "toy:1"
    test_files = (r"[^/]*\.proof\.toy",)
    runner_settings = (r"\.toyrc",)
    manifests = (r"toy\.project",)
    grammar = Grammar(parsers={".toy": "tree_sitter_python:language"})
    test_command_words = ("toy prove",)
    no_tests_output = ("^nothing to prove$",)
    missing_dependency_output = ("no such toy",)

    def test(self, target):
        return f"toy prove {target.path}".strip()
"""
USE_TOY_LANGUAGE = """
from autodev.languages import registry
from autodev.languages.base import Files
from autodev.languages.manifests import inputs_of_setup
from autodev.retrieval.chunks import chunks_of
from autodev.verification.detection import detect_checks
from autodev.verification.nearness import ImportGraph

files = Files(["toy.project", "a.toy", "a.proof.toy"], lambda path: "")
assert registry.default_image(files, ".").endswith("/toy:1")
assert registry.belongs_to_tests("a.proof.toy", files)
assert registry.is_runner_setting(".toyrc")
assert registry.looks_like_test_command("cd a && toy prove")
assert registry.NO_TESTS_OUTPUT.search("nothing to prove")
assert registry.MISSING_DEPENDENCY_OUTPUT.search("error: no such toy")
assert inputs_of_setup(files, ["toy fetch"]) == ["toy.project"]
chosen = detect_checks(files, files, ".", ["a.toy"], ImportGraph(files))
assert [check.command for check in chosen.checks] == ["toy prove"]
assert [chunk.name for chunk in chunks_of("a.toy", b"def spin(): pass")] == ["spin"]
"""


def test_a_language_is_one_file_and_one_line_of_registration(tmp_path):
    package = shutil.copytree(Path(autodev.__file__).parent, tmp_path / "autodev")
    (package / "languages" / "toy.py").write_text(TOY_LANGUAGE)
    module = package / "languages" / "registry.py"
    module.write_text(module.read_text().replace("_REGISTERED = (", '_REGISTERED = (\n"autodev.languages.toy:Toy",'))
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", USE_TOY_LANGUAGE], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("command", "runs_tests"),
    [("cd a && python -m pytest -x", True), ("yarn test", True), ("go test ./...", True), ("ls tests", False)],
)
def test_a_command_that_mentions_a_runner_looks_like_a_test_command(command, runs_tests):
    assert registry.looks_like_test_command(command) == runs_tests


@pytest.mark.parametrize(
    ("path", "source", "errors"),
    [
        ("a.rs", "fn f() {\n    let x = 1\n    x\n}", ["a.rs:2: ; is missing"]),
        ("a.ts", "let x: number = 1;", []),
        ("a.txt", "(", None),
    ],
)
def test_a_grammar_names_the_line_of_a_syntax_error(path, source, errors):
    assert syntax_errors(path, source) == errors
