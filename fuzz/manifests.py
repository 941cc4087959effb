"""Fuzzes what reads a repository to choose its checks. An input's first byte chooses the file that it replaces."""

from autodev.languages.base import Files
from autodev.verification.classify import ClassifiedPatch
from autodev.verification.detection import detect_checks, install_command
from autodev.verification.nearness import ImportGraph, order_tests
from autodev.verification.readiness import requirements_of
from autodev.workspace.git.objects import Change

_REPOSITORY = {
    "js/package.json": '{"workspaces": ["a/**"], "packageManager": "yarn@4", "main": "dist/a.js", "scripts": {"build": '
    '"tsc", "pretest": "run-s l*", "lint": "A=1 eslint . && tsc", "test": "jest --ci && npm run x", "x": "c8 report"}}',
    "js/pnpm-workspace.yaml": "packages:\n  - 'a/*'\n  - '!b'\n",
    "js/a/b/package.json": '{"name": "b", "dependencies": {"c": "file:../.."}, "scripts": {"test": "vitest run"}}',
    "js/a/b/a.test.js": "import a from '../../a.js'; require('@/b')",
    "py/pyproject.toml": '[project]\nname = "a"\ndependencies = ["b>1"]\n[tool.uv.workspace]\nmembers = ["*"]\n'
    '[tool.mypy]\nfiles = "a"\n[tool.pytest.ini_options]\ntestpaths = ["."]\npython_files = "test_*.py"\n'
    '[tool.poetry.group.a.dependencies]\nb = "1"',
    "py/tox.ini": "[pytest]\nnorecursedirs =\n  a\naddopts = --ignore=b\n[a]\ncommands = mypy -p a {posargs:a.py}",
    "py/test_a.py": "import a, b.c\nfrom ..a import (\n b,\n)\n",
    "rs/Cargo.toml": '[package]\nname = "a"\n[workspace]\nmembers = ["*"]\n[workspace.dependencies]\nb.package = "c"'
    '\n[target.x.dependencies]\nb = {path = ".."}',
    "go/go.mod": "module a\nrequire b v1\nreplace b => ../b",
    "go/a_test.go": 'import (\n"a"\n)',
    "java/pom.xml": "<modules><module>a</module></modules>",
}
_CHANGED = ["js/a.js", "py/a.py", "rs/src/lib.rs", "go/a.go", "java/A.java"]
_OTHER_FILES = dict.fromkeys([*_CHANGED, "js/a.test.js", "java/a/pom.xml", "java/src/test/a/ATest.java"], "")
_PATHS = list(_REPOSITORY)
SEEDS = [bytes([number]) + _REPOSITORY[path].encode() for number, path in enumerate(_PATHS)]
WORDS = [b"null", b"[]", b"{}", b"1", b'""', b"\\ud800", b"\\u0000", b" && ", b"**", b"npm test", b"&a ", b"*a", b"../"]


def check(data: bytes) -> None:
    """Assert that no content crashes the detection, or lets a patch drop a package's tests in silence."""
    path = _PATHS[sum(data[:1]) % len(_PATHS)]
    base = _files(_OTHER_FILES | _REPOSITORY)
    patched = _files(_OTHER_FILES | _REPOSITORY | {path: data[1:].decode(errors="replace")})
    imports = ImportGraph(patched)
    chosen = detect_checks(base, patched, ".", [*_CHANGED, path], imports)
    folders = {check.package.folder for check in chosen.tests} | {entry.name for entry in chosen.untestable}
    assert folders >= {"js", "py", "rs", "go", "java"}, "a package was left out in silence"

    install_command(patched, [path], ".")
    patch = ClassifiedPatch(source=[Change(changed, None, None) for changed in _CHANGED])
    for test_check in chosen.tests:
        project = test_check.package.kind(patched, test_check.package.folder)
        test_check.selecting(
            patched, order_tests(project, test_check.stage, base, patch, imports, chosen.changed_packages).nearest
        )
        requirements_of(test_check, patched)


def _files(contents: dict[str, str]) -> Files:
    return Files(contents, contents.__getitem__)
