"""Which checks a patch gets when none is named, from repositories given as plain data."""

import json

import pytest

from autodev.languages.base import Files
from autodev.verification.detection import detect_checks, install_command
from autodev.verification.nearness import ImportGraph

PYTEST = "python3 -m pytest -q --tb=short"


def files(contents):
    return Files(contents, contents.__getitem__)


def package(scripts=None, **keys):
    return json.dumps({"scripts": scripts or {}, **keys})


def detect(base, *changed, folder=".", edits=None):
    patched = files({path: text for path, text in (base | (edits or {})).items() if text is not None})
    return detect_checks(files(base), patched, folder, [*changed, *(edits or {})], ImportGraph(patched))


def commands(*arguments, **options):
    return [check.command for check in detect(*arguments, **options).checks]


PYTHON_IN_A_FOLDER = dict.fromkeys(["api/pyproject.toml", "api/tests/test_api.py", "api/src/app.py", "web/a.js"], "")
PNPM = {
    "package.json": package({"pretest": "pnpm -r build", "test": "pnpm -r test"}, packageManager="pnpm@9.0.0"),
    "pnpm-workspace.yaml": "packages:\n  - 'packages/*'\n",
    "tsconfig.json": "{}",
    "packages/core/package.json": package({"test": "vitest", "build": "tsup"}, name="core", main="dist/index.js"),
    "packages/core/src/a.ts": "",
    "packages/core/a.test.ts": "",
    "packages/ui/package.json": package({"test": "vitest"}, name="ui", dependencies={"core": "workspace:*"}),
    "packages/ui/a.test.ts": "",
    "packages/other/package.json": package({"test": "vitest"}, name="other"),
}
CORE = ["cd packages/core && pnpm test", "cd packages/core && pnpm run build"]
UI = "(cd packages/core && pnpm run build) && cd packages/ui && pnpm test"
SIBLINGS = {
    "a/package.json": package({"test": "jest"}),
    "b/package.json": package({"test": "jest"}),
    "b/b.test.js": "require('../common/a'); require('../a/data.json')",
}
CARGO = {
    "Cargo.toml": '[package]\nname = "app"\n[workspace]\nmembers = ["member"]',
    "src/lib.rs": "",
    "member/Cargo.toml": '[package]\nname = "member"\n[dependencies]\nalias = {package = "app", path = ".."}',
    "member/src/lib.rs": "",
    "fuzz/Cargo.toml": '[package]\nname = "fuzz"\n[dependencies.app]\npath = ".."',
    "tests/fixtures/broken/Cargo.toml": "[",
}
GO = {
    "go.mod": "module example.com/a",
    "a.go": "",
    "a_test.go": "",
    "v2/go.mod": "module example.com/b\nrequire example.com/a v1.0.0",
    "v2/b_test.go": "",
}
UV = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["libs/*"]',
    "libs/a/pyproject.toml": '[project]\nname = "Lib_A"',
    "libs/a/a.py": "",
    "libs/a/test_a.py": "",
    "libs/b/pyproject.toml": '[project]\nname = "b"\ndependencies = ["lib-a>=1"]',
    "libs/b/test_b.py": "",
    "libs/c/pyproject.toml": '[project]\nname = "c"',
    "libs/c/test_c.py": "",
}
MAVEN = {
    "pom.xml": "<modules><module>a</module></modules>",
    "a/pom.xml": "",
    "a/src/main/java/A.java": "",
    "a/src/test/java/ATest.java": "",
}


@pytest.mark.parametrize(
    ("base", "folder", "expected"),
    [
        (PYTHON_IN_A_FOLDER, ".", [f"cd api && {PYTEST}"]),
        (PYTHON_IN_A_FOLDER, "api", [PYTEST]),
        (PYTHON_IN_A_FOLDER, "api/src", [f"cd .. && {PYTEST}"]),
        ({"latest_news.py": "", "web/test_data.json": "", "go.mod": "", "Makefile": "test = 1"}, ".", []),
        ({"package.json": package({"test": "echo no test specified"})}, ".", []),
        ({"package.json": "["}, ".", []),
        ({"Cargo.toml": "", "scripts/test_release.py": ""}, ".", ["cargo test -q"]),
        ({"Makefile": "test:\n", "test_a.py": ""}, ".", [PYTEST]),
        (
            {"bin/test": "import sympy", "sympy/tests/test_a.py": ""},
            ".",
            ["PYTHONHASHSEED=0 python3 bin/test --no-colors --seed 0"],
        ),
        ({"package.json": package({"test": "a"}, devEngines={"packageManager": {"name": "pnpm"}})}, ".", ["pnpm test"]),
        ({"package.json": "{}", "bun.lock": "", "a.test.ts": ""}, ".", ["bun test"]),
        (PNPM, "packages/ui", ["pnpm test"]),
    ],
)
def test_with_no_change_the_check_is_that_of_the_nearest_project(base, folder, expected):
    assert commands(base, folder=folder) == expected


@pytest.mark.parametrize(
    ("base", "changed", "expected"),
    [
        (PNPM, "packages/core/src/a.ts", [CORE[0], UI]),
        (PNPM, "packages/core/a.test.ts", CORE),
        (PNPM, "packages/ui/a.test.ts", ["cd packages/ui && pnpm test"]),
        (PNPM, "tsconfig.json", [CORE[0], "cd packages/other && pnpm test", UI]),
        (PNPM, "packages/core/fixtures/helper.js", [CORE[0], UI]),
        (SIBLINGS, "common/a.js", ["cd b && npm test"]),
        (SIBLINGS, "a/data.json", ["cd a && npm test", "cd b && npm test"]),
        (SIBLINGS, "a/template.md", ["cd a && npm test"]),
        (
            UV | {"tests/templates/test_a.py": ""},
            "app.py",
            [
                f"{PYTEST} --ignore=libs/a/ --ignore=libs/b/ --ignore=libs/c/",
                *(f"cd libs/{name} && {PYTEST}" for name in "abc"),
            ],
        ),
        (CARGO, "src/lib.rs", ["cargo test -q", "cd member && cargo test -q"]),
        (GO, "a.go", ["go test ./...", "cd v2 && go test ./..."]),
        (UV, "libs/a/a.py", [f"cd libs/a && {PYTEST}", f"cd libs/b && {PYTEST}"]),
        (UV | {"libs/c/test_c.py": "import a"}, "libs/a/a.py", [f"cd libs/{name} && {PYTEST}" for name in "abc"]),
        (MAVEN, "a/src/main/java/A.java", ["mvn -B -o -q test --fail-at-end -Dmaven.test.failure.ignore"]),
        ({"package.json": package({"test": "jest"}), "pyproject.toml": "", "test_a.py": ""}, "a.py", [PYTEST]),
        ({"package.json": package({"test": "jest"}), "setup.py": "", "test_a.py": ""}, "a.js", ["npm test", PYTEST]),
    ],
)
def test_a_changed_package_and_its_dependents_are_checked(base, changed, expected):
    assert commands(base, changed) == expected


@pytest.mark.parametrize(
    ("script", "kept"),
    [
        ("pnpm -r test && node scripts/integration.js", ["node scripts/integration.js"]),
        ("pnpm -r run check:all", ["pnpm test"]),
        ("pnpm --filter './packages/*' run build && turbo run test lint", []),
        ("nx run-many --targets=test,build", []),
        ("vitest", []),
    ],
)
def test_a_workspaces_root_runs_what_its_members_do_not(script, kept):
    base = PNPM | {"package.json": package({"test": script}, packageManager="pnpm@9.0.0")}
    assert commands(base, "packages/ui/a.test.ts") == [*kept, "cd packages/ui && pnpm test"]


def test_dependents_are_checked_whatever_folder_the_run_began_in():
    assert "(pnpm run build) && cd ../ui && pnpm test" in commands(
        PNPM, "packages/core/src/a.ts", folder="packages/core"
    )


def test_an_example_that_no_workspace_lists_is_named_as_left_out():
    assert [entry.name for entry in detect(CARGO, "src/lib.rs").skipped] == ["fuzz"]


def test_an_example_without_tests_is_not_built_for_a_change_to_what_it_uses():
    example = package({"build": "vite build"}, dependencies={"core": "*"})
    base = PNPM | {"pnpm-workspace.yaml": "packages: ['packages/*', 'examples/*']", "examples/a/package.json": example}
    assert [entry.name for entry in detect(base, "packages/core/src/a.ts").skipped] == ["examples/a"]


def test_a_manifest_that_does_not_parse_widens_the_check_and_is_named():
    chosen = detect(UV | {"libs/c/pyproject.toml": "["}, "libs/a/a.py")
    assert len(chosen.checks) == 3
    assert "libs/c cannot be read" in chosen.notes[0]


def test_packages_in_a_cycle_are_each_checked_once():
    cycle = UV | {"libs/a/pyproject.toml": '[project]\nname = "lib-a"\ndependencies = ["b"]'}
    assert len(commands(cycle, "libs/a/a.py")) == 2


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"packages/ui/package.json": None, "packages/ui/a.test.ts": None}, "deletes this package"),
        ({"packages/ui/package.json": package(name="ui")}, "removes what ran its tests"),
    ],
)
def test_a_patch_cannot_hide_a_package_by_removing_it(edits, reason):
    (entry,) = detect(PNPM, "packages/core/src/a.ts", edits=edits).untestable
    assert entry.name == "packages/ui"
    assert reason in entry.reason


def test_a_stage_that_the_patch_removes_still_runs():
    base = {"package.json": package({"test": "jest", "typecheck": "tsc"})}
    chosen = detect(base, edits={"package.json": package({"test": "jest"})})
    assert [check.command for check in chosen.checks if check.is_removed] == ["npm run typecheck"]


@pytest.mark.parametrize("path", ["docs/index.rst", "README.md", "tool.go"])
def test_a_file_that_no_check_covers_is_named(path):
    assert detect({"test_a.py": ""}, path).notes == [f"No check is known to cover {path}."]


@pytest.mark.parametrize(
    ("scripts", "stages"),
    [
        ({"test": "jest"}, ["tests: npm test"]),
        (
            {"test": "npm run lint && tsc --noEmit && jest", "lint": "eslint . && prettier -c ."},
            ["lint: eslint .", "lint: prettier -c .", "types: tsc --noEmit", "tests: jest"],
        ),
        ({"pretest": "node gen.js", "test": "mocha"}, ["tests: npm run pretest && mocha"]),
        (
            {"test": "run-s test:*", "test:unit": "ava", "test:types": "tsd"},
            ["tests: npm run test:unit", "types: npm run test:types"],
        ),
        ({"test": "nyc mocha && nyc check-coverage"}, ["tests: nyc mocha && nyc check-coverage"]),
        ({"test": "tape t.js", "posttest": "npm audit"}, ["tests: tape t.js", "build: npm run posttest"]),
        ({"test:watch": "vitest", "test:lib": "vitest run"}, ["tests: npm run test:lib"]),
        ({"test": "node test/generate.js && jest"}, ["tests: node test/generate.js && jest"]),
        ({"test": "eslint . && jest $npm_package_config_tests"}, ["tests: npm test"]),
        ({"test": "eslint .; node run.js"}, ["tests: npm test"]),
        ({"test": "cd a && jest"}, ["tests: npm test"]),
        ({"test": "jest -t 'a && b'"}, ["tests: npm test"]),
        ({"test": "npm test"}, ["tests: npm test"]),
        ({"test": "node run.js", "lint": "eslint . && tsc"}, ["tests: npm test", "advice: eslint .", "types: tsc"]),
    ],
)
def test_a_script_is_checked_stage_by_stage(scripts, stages):
    checks = detect({"package.json": package(scripts)}, "a.js").checks
    assert [f"{'advice' if check.is_advisory else check.kind}: {check.command}" for check in checks] == stages


@pytest.mark.parametrize(("workflow", "is_advisory"), [("run: yarn tsc", False), ("run: yarn test", True)])
def test_typescript_without_a_script_decides_only_if_a_workflow_runs_it(workflow, is_advisory):
    base = {
        "package.json": package(devDependencies={"typescript": "5"}),
        "tsconfig.json": "",
        ".github/workflows/a.yml": workflow,
    }
    (check,) = detect(base, "a.ts").checks
    assert check.command == "tsc --noEmit"
    assert check.is_advisory == is_advisory


@pytest.mark.parametrize("test", ["require('../dist/a')", "import a from 'lib'", "require('..')"])
def test_a_package_is_built_first_if_its_own_tests_use_what_it_builds(test):
    base = {
        "package.json": package({"test": "jest", "build": "tsc"}, name="lib", main="dist/a.js"),
        "t/a.test.js": test,
    }
    assert commands(base, "src/a.ts") == ["npm run build && npm test"]


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ({"mypy.ini": "[mypy]\nfiles = src"}, "mypy"),
        ({"mypy.ini": "[mypy]"}, "mypy src/shop"),
        ({"tox.ini": "commands = mypy --strict {posargs:src}"}, "mypy --strict src"),
        ({"mypy.ini": "", ".github/workflows/a.yml": "- name: Run mypy on the src folder"}, "mypy src/shop"),
        ({"pyproject.toml": "[tool.pyright]\ninclude = ['src']"}, "pyright"),
    ],
)
def test_a_python_type_checker_runs_as_the_project_runs_it(settings, command):
    assert commands({"src/shop/__init__.py": ""} | settings, "src/shop/__init__.py") == [command]


@pytest.mark.parametrize(
    ("base", "manifest", "command"),
    [
        ({"pyproject.toml": "", "uv.lock": ""}, "pyproject.toml", "uv sync"),
        ({"requirements.txt": ""}, "requirements.txt", "pip install -r requirements.txt"),
        (PNPM, "packages/ui/package.json", "cd packages/ui && pnpm install"),
    ],
)
def test_the_command_that_installs_a_new_dependency_is_the_projects_own(base, manifest, command):
    assert install_command(files(base), [manifest], ".") == command
