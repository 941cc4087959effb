"""Each language's commands to build, run, test and lint a project."""

import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from autodev.languages.base import Files, Target
from autodev.languages.c import Make
from autodev.languages.javascript import Npm
from autodev.languages.python import Python
from support.machine import require
from support.project import BUGGY

SAMPLES = yaml.safe_load(Path(__file__).with_name("projects.yaml").read_text())
UNITTEST = "import unittest\nclass T(unittest.TestCase):\n    def test_it(self): pass\n"


def files(contents):
    return Files(contents, contents.__getitem__)


@pytest.mark.parametrize(
    "kind", [kind if kind == "python" else pytest.param(kind, marks=pytest.mark.slow) for kind in SAMPLES]
)
def test_a_real_project_is_built_run_tested_and_linted_with_no_shell(project, kind):
    sample = SimpleNamespace(**SAMPLES[kind])
    for program in sample.programs.split():
        require(shutil.which(program), program)
    if kind == "maven":
        require(os.path.isdir("/usr/share/maven-repo/junit"), "Debian's Maven plug-ins")
    steps = [
        ("build", {}, "passes"),
        ("run", {"path": sample.program, "args": "42"}, "exits 0.\n"),
        ("test", {}, "fails (exit code"),
        ("test", {"target": sample.test_file}, "fails (exit code"),
        ("test", {"target": sample.passing_case}, "The tests pass."),
        ("test", {"target": f"{sample.test_file}::{sample.passing_case}"}, "The tests pass."),
        ("syntax", {"path": sample.source}, "is valid"),
        ("lint", {}, "rawtypes" if kind == "maven" else "unused"),
        ("edit", {"path": sample.source, "old": "a - b", "new": "a + (b"}, "Edited"),
        ("syntax", {"path": sample.source}, os.path.basename(sample.source)),
        ("build", {}, "fails (exit code"),
        ("edit", {"path": sample.source, "old": "a + (b", "new": "a + b"}, "Edited"),
        ("test", {"target": "no_such_case"}, ""),
        ("test", {}, "The tests pass."),
    ]
    story = project.commit(sample.files).use(*(step[:2] for step in steps))
    told = story.told()
    for (_, _, expected), text in zip(steps, told, strict=True):
        assert expected in text
    assert told[1].endswith("\n42")
    assert "is valid" not in told[9]
    if kind == "make":  # a Makefile does not show which cases there are
        assert "all of them ran" in told[12]
    else:
        assert "The tests pass" not in told[12]
    assert story.verdict == "verified"
    assert story.files == [sample.source]


def test_the_rules_override_each_command(project):
    commands = {
        "build": "echo built",
        "run": "echo ran",
        "test": 'echo "{target}" tested; false',
        "syntax": "echo parsed {path}; false",
        "lint": "echo linted {path} ${HOME:0:1}",
    }
    story = project.commit({"a b": ""}).use(
        ("build", {}),
        ("run", {"path": "a b", "args": ["1", "$(id)"]}),
        ("test", {"target": "x; id"}),
        ("syntax", {"path": "a b"}),
        ("lint", {}),
        rules={"commands": commands},
    )
    assert [text.partition("\n")[2] for text in story.told()] == [
        "built",
        "ran a b 1 $(id)",
        "x; id tested",
        "parsed a b",
        "linted . /",
    ]
    assert story.evidence["still_failing"] == ["echo  tested; false"]


def test_a_named_check_that_cannot_be_narrowed_runs_whole(project):
    (told,) = project.commit(BUGGY).use(("test", {"target": "test_add"}), checks=("true",)).told()
    assert told == "This project's tests cannot be run one by one, so all of them ran. The tests pass."


@pytest.mark.parametrize(
    ("path", "commands"),
    [(".", ["flake8 .", "mypy", "bandit -q -r ."]), ("a.py", ["flake8 a.py", "mypy a.py", "bandit -q -r a.py"])],
)
def test_a_python_projects_settings_choose_its_linters(path, commands):
    python = Python(files({"setup.cfg": "[flake8]\n[mypy]\nfiles = src", ".bandit": ""}), ".")
    assert python.linters(path) == commands


def test_an_npm_projects_settings_choose_its_linters():
    npm = Npm(files({"package.json": "{}", "eslint.config.js": "", "tsconfig.json": ""}), ".")
    assert npm.linters("a.ts") == ["eslint a.ts", "tsc --noEmit"]


@pytest.mark.parametrize(
    ("pyproject", "install"),
    [
        ("[project]\n[project.optional-dependencies]\ndocs = []\ntest = []\ndev = []", "-e '.[test,dev]'"),
        ("[project]\nnot toml", "-e ."),
    ],
)
def test_a_python_project_is_installed_with_the_extras_for_its_tests(pyproject, install):
    python = Python(files({"pyproject.toml": pyproject, "a.py": ""}), ".")
    assert python.setup()[-1] == f".venv/bin/pip install {install}"


def test_a_target_never_swaps_the_tests_for_another_check(project):
    story = project.use(("test", {"target": "a"}), rules={"commands": {"test": "false"}}, checks=("true",))
    assert story.told()[0].endswith("all of them ran. `false` fails (exit code 1).")


@pytest.mark.parametrize(("case", "command"), [("unit", "make unit"), ("app", None), ("clean", None)])
def test_only_a_make_goal_that_runs_tests_can_be_a_target(case, command):
    make = Make(files({"Makefile": "test: app unit\napp: main.c\nunit:\nclean:\n"}), ".")
    assert make.test(Target(case=case)) == command


@pytest.mark.parametrize(
    ("script", "target", "command"),
    [
        ("jest", Target("a.test.js", "adds (two)"), r"npm test -- a.test.js -t 'adds \(two\)'"),
        ("A=1 node --import ./a.js --test test/", Target("b.js"), "A=1 node --import ./a.js --test b.js"),
        ("node --test && tsc", Target("b.js"), None),
    ],
)
def test_an_npm_script_takes_a_target_only_if_it_ends_in_a_known_runner(script, target, command):
    npm = Npm(files({"package.json": json.dumps({"scripts": {"test": script}})}), ".")
    assert npm.test(target) == command


def test_a_module_of_a_package_runs_as_one(project):
    project.commit({"src/pkg/__init__.py": "NAME = 'shop'", "src/pkg/cli.py": "from pkg import NAME\nprint(NAME)"})
    assert project.use(("run", {"path": "src/pkg/cli.py"})).told() == ["src/pkg/cli.py exits 0.\nshop"]


@pytest.mark.parametrize(
    ("contents", "target", "command"),
    [
        ({"test_a.py": UNITTEST}, Target(), "unittest"),
        ({"tests/test_a.py": UNITTEST}, Target(), "unittest discover -s tests -t tests"),
        ({"p/__init__.py": "", "p/test_a.py": UNITTEST}, Target("p/test_a.py", "it"), "-s p -t . -p test_a.py -k it"),
        ({"manage.py": "", "shop/tests.py": ""}, Target("shop/tests.py"), "manage.py test shop.tests"),
        ({"tests/runtests.py": "import django"}, Target("tests/a/tests.py"), "tests/runtests.py a.tests"),
        ({"test_a.py": UNITTEST, "test_b.py": "def test_b(): pass"}, Target(), "pytest -q --tb=short"),
        ({"manage.py": "", "test_a.py": UNITTEST, "tox.ini": "[pytest]"}, Target(), "pytest -q --tb=short"),
    ],
)
def test_a_python_project_is_tested_with_the_runner_that_it_uses(contents, target, command):
    assert Python(files(contents), ".").test(target).endswith(command)
