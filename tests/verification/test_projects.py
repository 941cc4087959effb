import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from autodev.languages import registry
from autodev.languages.base import Files, Target
from autodev.languages.c import Make
from autodev.languages.javascript import Npm
from autodev.languages.python import Python
from support.machine import require
from support.project import BUGGY

SAMPLES = yaml.safe_load(Path(__file__).with_name("projects.yaml").read_text())
PYTEST = "python3 -m pytest -q --tb=short"
NPM = {"package.json": '{"scripts": {"test": "jest"}}'}


def files(contents):
    return Files(contents, contents.__getitem__)


def checks(contents, folder=".", changed=()):
    return list(registry.test_commands(files(contents), folder, changed))


@pytest.mark.parametrize(
    "kind", [kind if kind == "python" else pytest.param(kind, marks=pytest.mark.slow) for kind in SAMPLES]
)
def test_a_real_project_is_built_run_tested_and_linted_with_no_shell(project, kind):
    sample = SimpleNamespace(**SAMPLES[kind])
    for program in sample.programs.split():
        require(shutil.which(program), program)
    require(kind != "maven" or os.path.isdir("/usr/share/maven-repo/junit"), "Debian's Maven plug-ins")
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
    for (_, _, said), text in zip(steps, told, strict=True):
        assert said in text
    assert told[1].endswith("\n42")
    assert "is valid" not in told[9]
    # A Makefile does not show which cases there are.
    assert "all of them ran" in told[12] if kind == "make" else "The tests pass" not in told[12]
    assert (story.verdict, story.files) == ("verified", [sample.source])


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


def test_the_check_is_the_nearest_projects():
    api = dict.fromkeys(["api/pyproject.toml", "api/tests/test_api.py", "api/src/app.py", "web/index.js"], "")
    assert [checks(api, folder) for folder in (".", "api", "api/src")] == [[PYTEST], [PYTEST], [f"cd .. && {PYTEST}"]]
    assert checks({"latest_news.py": "", "web/test_data.json": "", "go.mod": "", "Makefile": "test = 1"}) == []
    assert (
        checks({"package.json": '{"scripts": {"test": "echo no test specified"}}'})
        == checks({"package.json": "["})
        == []
    )
    assert checks({"Cargo.toml": "", "scripts/test_release.py": ""}) == ["cargo test -q"]
    assert checks({"Makefile": "test:\n", "test_a.py": ""}) == [PYTEST]


def test_another_languages_tests_join_when_the_patch_touches_it():
    both = NPM | {"pyproject.toml": "", "test_a.py": ""}
    assert (checks(both, changed=["a.py"]), checks(both, changed=["a.js"])) == ([PYTEST], [PYTEST, "npm test"])


def test_a_projects_own_settings_choose_its_commands():
    python = Python(files({"setup.cfg": "[flake8]\n[mypy]\nfiles = src", ".bandit": ""}), ".")
    assert (python.linters("."), python.linters("a.py")[1]) == (["flake8 .", "mypy", "bandit -q -r ."], "mypy a.py")
    npm = Npm(files(NPM | {"eslint.config.js": "", "tsconfig.json": ""}), ".")
    assert npm.linters("a.ts") == ["eslint a.ts", "tsc --noEmit"]
    assert npm.test(Target("a.test.js", "adds (two)")) == r"npm test -- a.test.js -t 'adds \(two\)'"


def test_a_target_never_swaps_the_tests_for_another_check(project):
    story = project.use(("test", {"target": "a"}), rules={"commands": {"test": "false"}}, checks=("true",))
    assert story.told()[0].endswith("all of them ran. `false` fails (exit code 1).")


def test_only_what_runs_tests_is_narrowed():
    make = Make(files({"Makefile": "test: app unit\napp: main.c\nunit:\nclean:\n"}), ".")
    assert [make.test(Target(case=case)) for case in ("unit", "app", "clean")] == ["make unit", None, None]
    scripts = ("A=1 node --import ./a.js --test test/", "node --test && tsc")
    found = [
        Npm(files({"package.json": json.dumps({"scripts": {"test": s}})}), ".").test(Target("b.js")) for s in scripts
    ]
    assert found == ["A=1 node --import ./a.js --test b.js", None]


def test_a_module_of_a_package_runs_as_one(project):
    project.commit({"src/pkg/__init__.py": "NAME = 'shop'", "src/pkg/cli.py": "from pkg import NAME\nprint(NAME)"})
    assert project.use(("run", {"path": "src/pkg/cli.py"})).told() == ["src/pkg/cli.py exits 0.\nshop"]
