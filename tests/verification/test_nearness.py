"""The order in which a suite's files run, and the commands that run only some of them."""

import json
from dataclasses import replace

import pytest

from autodev.languages.base import Files
from autodev.languages.go import Go
from autodev.languages.javascript import Npm
from autodev.languages.python import Python
from autodev.languages.rust import Cargo
from autodev.languages.stages import Stage, StageKind
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.detection import detect_checks
from autodev.verification.nearness import ImportGraph, order_tests
from support.reports import changed

SHOP = {
    "pyproject.toml": "",
    "src/shop/__init__.py": "from .money import Money",
    "src/shop/money.py": "class Money: pass",
    "src/shop/cart.py": "from . import money",
    "src/shop/unused.py": "",
    "src/shop/mail/send.py": "",
    "src/shop/mail/letter.html": "",
    "tests/test_money.py": "",
    "tests/test_direct.py": "import shop.money",
    "tests/test_exported.py": "from shop import (\n    Money,\n)",
    "tests/test_checkout.py": "from shop.cart import Cart",
    "tests/mail/conftest.py": "",
    "tests/mail/test_post.py": "from shop.mail import send",
}
JEST = {
    "package.json": json.dumps({"scripts": {"test": "jest --ci"}}),
    "src/a/index.ts": "",
    "src/b.ts": "export * from './a/index.js'",
    "x.test.ts": "const a = require('@/a')",
    "y.test.ts": "import b from './src/b'",
    "z.test.ts": "",
}
GO = {
    "go.mod": "module m",
    "a/a.go": "",
    "a/x_test.go": "",
    "b/b.go": 'import (\n\t"m/a"\n)',
    "b/y_test.go": "",
    "c/z_test.go": "",
}
CARGO = {"Cargo.toml": "", "src/lib.rs": "", "src/cart.rs": "", "tests/it/main.rs": "", "tests/uses.rs": "use a::cart;"}
GRADLE = {"settings.gradle": "include 'a:b'", "a/b/src/test/java/p/XTest.java": "@Test"}
GRADLE_OPTIONS = "gradle --offline --no-build-cache --continue"


def script(text):
    tests = {"test/a.js": "it()", "test/deep/b.js": "it()", "test/setup.js": "before(start)"}
    return {"package.json": json.dumps({"scripts": {"test": text}}), **tests}


def files(contents):
    return Files(contents, contents.__getitem__)


def order(contents=SHOP, kind=Python, base=None, **patch):
    classified = ClassifiedPatch(**{name: changed(path) for name, path in patch.items()})
    return order_tests(
        kind(files(contents), "."),
        Stage(StageKind.TESTS, ""),
        files(base or contents),
        classified,
        ImportGraph(files(contents)),
        (),
    )


@pytest.mark.parametrize(
    ("contents", "kind", "source", "direct", "indirect"),
    [
        (
            SHOP,
            Python,
            "src/shop/money.py",
            ["tests/test_money.py", "tests/test_direct.py", "tests/test_exported.py"],
            ["tests/test_checkout.py"],
        ),
        (SHOP, Python, "src/shop/mail/letter.html", ["tests/mail/test_post.py"], []),
        (JEST, Npm, "src/a/index.ts", ["x.test.ts"], ["y.test.ts"]),
        (GO, Go, "a/a.go", ["a/x_test.go"], ["b/y_test.go"]),
        (CARGO, Cargo, "src/cart.rs", ["src/lib.rs", "tests/uses.rs"], ["tests/it/main.rs"]),
    ],
)
def test_tests_are_ordered_by_how_they_reach_a_changed_file(contents, kind, source, direct, indirect):
    found = order(contents, kind, source=source)
    assert found.direct == direct
    assert found.indirect == indirect


def test_a_changed_helper_makes_all_the_tests_beside_it_the_patchs_own():
    assert order(changed_tests="tests/mail/conftest.py").nearest == ["tests/mail/test_post.py"]


@pytest.mark.parametrize(
    "patch", [{"source": "src/shop/unused.py"}, {"source": "pyproject.toml"}, {"changed_tests": "conftest.py"}]
)
def test_a_change_that_cannot_be_traced_makes_the_whole_suite_nearest(patch):
    found = order(**patch)
    assert sorted(found.nearest) == found.suite


def test_a_test_file_that_the_patch_deletes_is_among_the_nearest():
    assert "tests/test_gone.py" in order(base=SHOP | {"tests/test_gone.py": ""}, source="src/shop/money.py").nearest


def test_no_test_is_near_to_documentation():
    assert order(source="README.md").nearest == []


def test_files_that_pytests_settings_leave_out_are_not_in_the_suite():
    settings = "[pytest]\ntestpaths = tests\nnorecursedirs = mail\npython_files = test_m*.py test_p*.py"
    assert order(SHOP | {"pytest.ini": settings, "other/test_me.py": ""}).suite == ["tests/test_money.py"]


@pytest.mark.parametrize(
    ("contents", "path", "command"),
    [
        (SHOP, "tests/test_money.py", "python3 -m pytest -q --tb=short tests/test_money.py"),
        (SHOP, "tests/mail/conftest.py", None),
        (
            {"tests/runtests.py": "django", "tests/a/tests.py": ""},
            "tests/a/tests.py",
            "python3 tests/runtests.py a.tests",
        ),
        ({"t/test_a.py": "import unittest"}, "t/test_a.py", "PYTHONPATH=t python3 -m unittest test_a"),
        (JEST, "x.test.ts", "jest --ci ./x.test.ts"),
        (JEST | {"package.json": json.dumps({"scripts": {"test": "jest unit"}})}, "x.test.ts", None),
        (GO, "a/x_test.go", "go test ./a"),
        (CARGO, "tests/it/main.rs", "cargo test -q --test=it"),
        (CARGO, "src/lib.rs", "cargo test -q --lib"),
        (CARGO | {"Cargo.toml": "[[test]]\nname = 'other'"}, "tests/it/main.rs", None),
        (GRADLE, "a/b/src/test/java/p/XTest.java", f"{GRADLE_OPTIONS} :a:b:cleanTest :a:b:test --tests '*XTest*'"),
        (GRADLE | {"settings.gradle": "include name"}, "a/b/src/test/java/p/XTest.java", None),
        (script("mocha -R dot test/ test/deep"), "test/deep/b.js", "mocha -R dot test/setup.js test/deep/b.js"),
        (script("nyc mocha --exit"), "test/a.js", "nyc mocha --exit test/a.js test/setup.js"),
        (script("mocha"), "test/deep/b.js", None),
        (script("mocha --recursive"), "test/deep/b.js", "mocha --recursive test/deep/b.js test/setup.js"),
        (script("mocha --unknown test"), "test/a.js", None),
        (script("mocha") | {".mocharc.yml": "spec: test"}, "test/a.js", None),
        (script("c8 node --test"), "test/deep/b.js", "c8 node --test test/deep/b.js"),
        (script("node --test 'test/**/*.js'"), "test/a.js", "node --test test/a.js"),
        (script("node --test test/**/*.js"), "test/a.js", None),
    ],
)
def test_a_check_runs_only_some_files_if_its_runner_takes_them(contents, path, command):
    (check,) = detect_checks(files(contents), files(contents), ".", (), ImportGraph(files(contents))).checks
    selected = check.selecting(files(contents), [path])
    assert (selected and selected.command) == command


def test_importing_a_python_package_does_not_reach_each_of_its_modules():
    graph = ImportGraph(files(SHOP))
    distances = graph.distances(Python, ["src/shop/mail/send.py"], packages=["shop"])
    assert "tests/mail/test_post.py" in distances
    assert "tests/test_exported.py" not in distances


@pytest.mark.parametrize(("seconds", "count"), [(0, 10), (1, 3), (10, 10)])
def test_a_short_budget_has_fewer_nearest_files(seconds, count):
    many = replace(order(source="src/shop/money.py"), direct=[f"test_{index}.py" for index in range(20)])
    assert len(many.for_budget(seconds).nearest) == count


@pytest.mark.parametrize("kind", ["source", "changed_tests"])
def test_a_large_suite_keeps_to_a_budget_although_every_test_may_depend_on_the_patch(kind):
    large = files(SHOP | {f"tests/test_{number}.py": "" for number in range(100)})
    patch = ClassifiedPatch(source=changed("src/shop/mail/send.py"), changed_tests=changed("tests/test_1.py"))
    getattr(patch, kind).extend(changed("pyproject.toml" if kind == "source" else "tests/conftest.py"))
    project = Python(large, ".")
    order = order_tests(project, project.stages()[0], large, patch, ImportGraph(large), ())
    assert len(order.for_budget(0).nearest) == len(order.suite)
    assert order.for_budget(120).nearest[0] == "tests/test_1.py"
    assert len(order.for_budget(120).nearest) <= 11
    assert order.for_budget(120).is_narrowed


def test_in_a_large_suite_the_tests_with_a_similar_path_are_nearest_to_code_that_nothing_imports():
    others = {f"tests/test_{number}.py": "" for number in range(100)}
    project = SHOP | others | {"src/shop/plugins/vouchers/codes.py": "", "tests/test_plugin_vouchers.py": ""}
    unreached = order(project, source="src/shop/plugins/vouchers/codes.py")
    assert unreached.for_budget(1).nearest == ["tests/test_plugin_vouchers.py"]
    assert len(unreached.for_budget(0).nearest) == len(unreached.suite)
