"""The commands with which agents install, build, test, run and lint a Python project."""

import posixpath
import re
import tomllib
from pathlib import PurePosixPath
from shlex import quote
from typing import NamedTuple

from autodev.languages import python_settings
from autodev.languages.base import Project, Target, quote_argument
from autodev.languages.python_settings import SHARED_SETTINGS

_SIGN_OF_PYTEST_SUITE = r"(^|/)(test_[^/]*\.py|[^/]*_test\.py|conftest\.py|pytest\.ini)$"
_ONLY_FOR_PYTEST = r"(^|/)(conftest\.py|pytest\.ini|[^/]*_test\.py)$"
_PYTEST_STYLE = re.compile(r"pytest|^(async )?def test|^class Test\w*:", re.MULTILINE)
_MAX_TEST_FILES_SAMPLED = 20
_REQUIREMENTS_TO_INSTALL = r"^((dev|tests?)[-_])?requirements([-_/](base|dev|tests?))?\.txt$"
_INSTALL_BY_LOCK_FILE = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry lock && poetry install",
    "pdm.lock": "pdm install",
    "Pipfile.lock": "pipenv install --dev",
}
_EXTRAS_TO_INSTALL = ("dev", "test", "tests", "testing")
DJANGO_OWN_RUNNER = "python3 tests/runtests.py"  # for the tests of Django itself
DJANGO_RUNNER = "python3 manage.py test"
SYMPY_RUNNER = "PYTHONHASHSEED=0 python3 bin/test --no-colors --seed 0"  # so that both versions get the same chances
_COMPILE_FILE = 'import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")'


class _Linter(NamedTuple):
    """A linter or a type checker."""

    settings_files: tuple[str, ...]
    command: str  # a path follows it


# The key is the name of the linter's section in `SHARED_SETTINGS`.
LINTERS = {
    "ruff": _Linter(("ruff.toml", ".ruff.toml"), "ruff check --no-fix --output-format concise"),
    "flake8": _Linter((".flake8",), "flake8"),
    "pylint": _Linter((".pylintrc", "pylintrc"), "pylint --recursive=y"),
    "mypy": _Linter(("mypy.ini", ".mypy.ini"), "mypy"),
    "pyright": _Linter(("pyrightconfig.json",), "pyright"),
    "bandit": _Linter((".bandit",), "bandit -q -r"),
}
_CODES_OF_CERTAIN_BUGS = "F63,F7,F82"


class PythonCommands(Project):
    """The part of `Python` that gives a project's shell commands."""

    def setup(self) -> list[str]:
        if not self.matching(r"\.py$"):
            return []
        create_venv = "python3 -m venv .venv"
        if self.has("uv.lock"):
            return [create_venv, ".venv/bin/pip install uv", ".venv/bin/uv sync --inexact --all-extras"]
        if self.has("poetry.lock") or "[tool.poetry" in self.text("pyproject.toml"):
            install_poetry = "python3 -m venv /tmp/poetry && /tmp/poetry/bin/pip install poetry"
            return [
                create_venv,
                install_poetry,
                "/tmp/poetry/bin/poetry lock",
                "/tmp/poetry/bin/poetry install --all-extras",
            ]

        arguments = [f"-r {quote_argument(path)}" for path in self.matching(_REQUIREMENTS_TO_INSTALL)]
        if self.has("setup.py") or re.search(r"^\[(project|build-system)\]", self.text("pyproject.toml"), re.MULTILINE):
            extras = ",".join(self._test_extras())
            arguments.append(f"-e {quote(f'.[{extras}]')}" if extras else "-e .")
        if "pytest" in (self.test(Target()) or ""):
            arguments.append("pytest")
        if not arguments:
            return []
        return [create_venv, f".venv/bin/pip install {' '.join(arguments)}"]

    def install(self, manifest: str) -> str | None:
        if manifest.endswith((".txt", ".in")):
            return f"pip install -r {quote_argument(manifest)}"
        return next((command for name, command in _INSTALL_BY_LOCK_FILE.items() if self.has(name)), "pip install -e .")

    def build(self) -> str | None:
        if "ext_modules" in self.text("setup.py"):
            return "python3 setup.py build_ext --inplace"
        top_level = sorted({path.partition("/")[0] for path in self.matching(r"\.py$")})
        if not top_level:
            return None
        return f"python3 -m compileall -q {' '.join(quote_argument(path) for path in top_level)}"

    def test(self, target: Target) -> str | None:
        if command := self._command_without_pytest(target):
            return command
        if not self.matching(_SIGN_OF_PYTEST_SUITE):
            return None
        return " ".join(["python3 -m pytest -q --tb=short", *pytest_arguments(target)])

    def run(self, path: str) -> str | None:
        file = PurePosixPath(path)
        root = self._import_root(file)
        if root == file.parent:
            return f"python3 {quote_argument(path)}"
        # A file in a package runs as a module, or it could not import its neighbours.
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        return f"PYTHONPATH={quote(str(root))}${{PYTHONPATH:+:$PYTHONPATH}} python3 -m {quote(module)}"

    def syntax(self, path: str) -> str | None:
        return f"python3 -c {quote(_COMPILE_FILE)} {quote_argument(path)}"

    def linters(self, path: str) -> list[str]:
        commands = []
        for name in self._configured_linters():
            if name == "mypy" and path == ".":
                commands.append(self._mypy_command())
            elif name == "pyright" and path == ".":
                commands.append("pyright")  # given a path, it would ignore the `include` of its settings
            else:
                commands.append(f"{LINTERS[name].command} {quote_argument(path)}")
        return commands

    def fallback_linters(self, path: str) -> list[str]:
        commands = (LINTERS["ruff"].command, "flake8 --select=F", "pyflakes")
        return [f"{command} {quote_argument(path)}" for command in commands]

    def quick_linters(self, path: str) -> list[str]:
        ruff = f"{LINTERS['ruff'].command} --no-cache --force-exclude"
        configured = self._configured_linters()
        commands = []
        if "ruff" in configured:
            commands.append(f"{ruff} --stdin-filename")
        if "flake8" in configured:
            commands.append("flake8 - --stdin-display-name")
        # A linter that the project has not configured reports only what is certain to be a bug.
        commands.append(f"{ruff} --isolated --select {_CODES_OF_CERTAIN_BUGS} --stdin-filename")
        commands.append(f"flake8 - --isolated --select {_CODES_OF_CERTAIN_BUGS} --stdin-display-name")
        return [f"{command} {quote_argument(path)}" for command in commands]

    def _mypy_command(self) -> str:
        """Return the command that checks the files that the project has mypy check."""
        if python_settings.mypy_lists_its_files(self):
            return "mypy"
        if declared := python_settings.declared_mypy_command(self):
            return declared
        return " ".join(["mypy", *map(quote_argument, self._top_level_packages() or ["."])])

    def _top_level_packages(self) -> list[str]:
        """Return the folders of the project's importable packages, without those of its tests and examples."""
        markers = self.matching(r"^(src/)?(?!(tests?|testing|docs?|examples?|benchmarks?)/)\w+/__init__\.py$")
        return [posixpath.dirname(path) for path in markers]

    def _test_extras(self) -> list[str]:
        """Return the project's optional dependencies that its tests are likely to need."""
        try:
            extras = tomllib.loads(self.text("pyproject.toml"))["project"]["optional-dependencies"]
            return [name for name in extras if name in _EXTRAS_TO_INSTALL]
        except (ValueError, KeyError, TypeError, RecursionError):
            return []  # it has none, or the file is invalid, which pip will report

    def _configured_linters(self) -> list[str]:
        settings = self.text(*SHARED_SETTINGS)
        return [
            name
            for name, linter in LINTERS.items()
            if self.has(*linter.settings_files) or re.search(rf"^\[(tool\.)?{name}\b", settings, re.MULTILINE)
        ]

    def _command_without_pytest(self, target: Target) -> str | None:
        """Return the command for the project's own runner, or for unittest if it shows no sign of using pytest."""
        if "django" in self.text("tests/runtests.py"):
            return _django_command(DJANGO_OWN_RUNNER, "tests", target)
        if "sympy" in self.text("bin/test"):
            paths = [quote_argument(target.path)] if target.path else []
            return " ".join([SYMPY_RUNNER, *paths, *_case_filter(target)])
        test_files = self.matching(r"(^|/)test[^/]*\.py$")
        settings = self.text(*SHARED_SETTINGS, *self.matching(r"^requirements[^/]*\.txt$"))
        if not test_files or "pytest" in settings or self.matching(_ONLY_FOR_PYTEST):
            return None
        samples = [self.text(path) for path in test_files[:_MAX_TEST_FILES_SAMPLED]]
        if any(_PYTEST_STYLE.search(text) for text in samples):
            return None
        if self.has("manage.py"):
            return _django_command(DJANGO_RUNNER, ".", target)
        # unittest finds only the tests that it can import from one folder.
        roots = {str(self._import_root(PurePosixPath(path))) for path in test_files}
        if len(roots) > 1 or not any("unittest" in text for text in samples):
            return None
        return _unittest_command(roots.pop(), target)

    def _import_root(self, file: PurePosixPath) -> PurePosixPath:
        """Return the folder that holds the outermost package around a file, or else the file's folder."""
        root = file.parent
        while root.name and self.has(f"{root}/__init__.py"):
            root = root.parent
        return root


def pytest_arguments(target: Target) -> list[str]:
    if target.path and target.case:
        return [quote_argument(f"{target.path}::{target.case}")]
    if target.path:
        return [quote_argument(target.path)]
    if target.case:
        return ["-k", quote(" and ".join(re.split(r"::|\.", target.case)))]
    return []


def _django_command(runner: str, root: str, target: Target) -> str:
    """Return a command for Django's runner, which names test modules from the folder `root`."""
    words = [runner]
    if module := module_name(target.path, root):
        words.append(quote_argument(module))
    return " ".join(words + _case_filter(target))


def _unittest_command(root: str, target: Target) -> str:
    """Return a command for unittest, which imports the tests from the folder `root`."""
    words = ["python3 -m unittest"]
    module = module_name(target.path, root)
    if target.path.endswith(".py"):
        folder, file_name = posixpath.split(target.path)
        words += ["discover -s", quote_argument(folder or root), "-t", quote_argument(root), "-p", quote(file_name)]
    elif module or root != ".":
        words += ["discover -s", quote_argument(target.path if module else root), "-t", quote_argument(root)]
    return " ".join(words + _case_filter(target))


def module_name(path: str, root: str) -> str:
    """Return the dotted name of a file or folder under `root`. It is empty for `root` itself."""
    return posixpath.relpath(path or root, root).removesuffix(".py").replace("/", ".").strip(".")


def _case_filter(target: Target) -> list[str]:
    return ["-k", quote(target.case.replace("::", "."))] if target.case else []
