"""Python, with pytest, unittest or Django's runner."""

import posixpath
import re
import tomllib
from collections.abc import Sequence
from pathlib import PurePosixPath
from shlex import quote
from typing import NamedTuple

from autodev.core.python_code import parse_python
from autodev.languages.base import Grammar, Project, Target, quote_argument
from autodev.languages.splitting import section_splitter

_SIGN_OF_PYTEST_SUITE = r"(^|/)(test_[^/]*\.py|[^/]*_test\.py|conftest\.py|pytest\.ini)$"
_ONLY_FOR_PYTEST = r"(^|/)(conftest\.py|pytest\.ini|[^/]*_test\.py)$"
_PYTEST_STYLE = re.compile(r"pytest|^(async )?def test|^class Test\w*:", re.MULTILINE)
_MAX_TEST_FILES_SAMPLED = 20
_REQUIREMENTS_TO_INSTALL = r"^((dev|tests?)[-_])?requirements([-_/](base|dev|tests?))?\.txt$"
_REQUIREMENTS_INCLUDE = re.compile(r"^ *(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.MULTILINE)
_EXTRAS_TO_INSTALL = ("dev", "test", "tests", "testing")
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
_COMPILE_FILE = 'import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")'
_COMPILE_STDIN = (
    "import sys\ntry: compile(sys.stdin.buffer.read(), '-', 'exec')\n"
    "except SyntaxError as error: print('-:%s: %s' % (error.lineno, error.msg))"
)
_MANIFEST_SPLITTER = section_splitter(
    "project", "build-system", "dependency-groups", "options", "metadata", r"tool\.(uv|poetry)", r"[^\]\n]*dependencies"
)


class _Linter(NamedTuple):
    """A linter or a type checker."""

    settings_files: tuple[str, ...]
    command: str  # a path follows it


# The key is the name of the linter's section in `_SHARED_SETTINGS`.
_LINTERS = {
    "ruff": _Linter(("ruff.toml", ".ruff.toml"), "ruff check --no-fix --output-format concise"),
    "flake8": _Linter((".flake8",), "flake8"),
    "pylint": _Linter((".pylintrc", "pylintrc"), "pylint --recursive=y"),
    "mypy": _Linter(("mypy.ini", ".mypy.ini"), "mypy"),
    "pyright": _Linter(("pyrightconfig.json",), "pyright"),
    "bandit": _Linter((".bandit",), "bandit -q -r"),
}
_CODES_OF_CERTAIN_BUGS = "F63,F7,F82"


class Python(Project):
    """A Python project. Loose files need no manifest, so the repository's root always counts as one."""

    markers = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
    suffixes = (".py",)
    needs_marker = False
    usually_needs_build = False
    image = "python:3.12-bookworm"
    interpreter = "python3"

    test_files = (r"test_[^/]*\.py", r"tests\.py", r"[^/]*_test\.py")
    runner_settings = (
        r"(conftest|noxfile|manage|sitecustomize|usercustomize)\.py",
        r"\.?pytest\.(ini|toml)",
        r"tox\.ini",
        r"setup\.cfg",
        r"pyproject\.toml",
        r"\.coveragerc",
        r"[^/]*\.dist-info/.*",  # it can register a plug-in for pytest
        r"^([^_/][^/]*/)?(_?pytest|unittest)(/__\w+__)?\.py",  # it would be imported in place of the runner
    )
    manifests = (
        r"pyproject\.toml",
        r"setup\.(py|cfg)",
        r"Pipfile",
        r"environment\.ya?ml",
        r"\.python-version",
        r"[^/]*(requirements|constraints)[^/]*\.(txt|in)",
        r"requirements/[^/]+\.(txt|in)",
    )
    lock_files = (r"pylock[^/]*\.toml",)
    dependency_lists = (r"requirements[^/]*\.(txt|in)", r"requirements/[^/]+\.txt")
    install_byproducts = (r"[^/]*\.egg-info(/.*)?", r"__pycache__(/.*)?")

    grammar = Grammar(
        parsers=dict.fromkeys((".py", ".pyi"), "tree_sitter_python:language"),
        functions=("function_definition",),
        classes=("class_definition",),
        containers=("decorated_definition", "block", "if_statement", "else_clause", "try_statement"),
    )
    splitters = dict.fromkeys(("pyproject.toml", "setup.cfg"), _MANIFEST_SPLITTER)
    doctest = r"^[ \t]*>>>.*(?:\n[ \t]*(?!>>>|\"\"\"|''')\S.*)*"
    folder_modules = ("__init__",)
    includable_suffixes = (".txt", ".in", ".pip")
    stdin_syntax_check = f"python3 -ISW ignore -c {quote(_COMPILE_STDIN)}"

    plain_test_commands = (r"(python[\d.]* -m )?pytest( -[\w=-]+)*",)
    test_command_words = ("pytest", "unittest", "runtests", "tox")
    # This is what `python -m` prints. An import that fails in the project's code prints a traceback first.
    not_installed_output = (r"\S*python[\d.]*: No module named \S+\s*\Z",)
    missing_dependency_output = ("No module named",)

    def setup(self) -> list[str]:
        if not self.matching(r"\.py$"):
            return []
        create_venv = "python3 -m venv .venv"
        if self.has("uv.lock"):
            return [create_venv, ".venv/bin/pip install uv", ".venv/bin/uv sync --inexact --all-extras"]
        if self.has("poetry.lock") or "[tool.poetry" in self.text("pyproject.toml"):
            install_poetry = "python3 -m venv /tmp/poetry && /tmp/poetry/bin/pip install poetry"
            return [create_venv, install_poetry, "/tmp/poetry/bin/poetry install --all-extras"]

        arguments = [f"-r {quote_argument(path)}" for path in self.matching(_REQUIREMENTS_TO_INSTALL)]
        if self.has("setup.py") or re.search(r"^\[(project|build-system)\]", self.text("pyproject.toml"), re.MULTILINE):
            extras = ",".join(self._test_extras())
            arguments.append(f"-e {quote(f'.[{extras}]')}" if extras else "-e .")
        if "pytest" in (self.test(Target()) or ""):
            arguments.append("pytest")
        if not arguments:
            return []
        return [create_venv, f".venv/bin/pip install {' '.join(arguments)}"]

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
        return " ".join(["python3 -m pytest -q --tb=short", *_pytest_arguments(target)])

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
        mypy_lists_files = re.search(r"^files\s*=", self.text(*_SHARED_SETTINGS, "mypy.ini"), re.MULTILINE)
        commands = []
        for name in self._configured_linters():
            if name == "mypy" and path == "." and mypy_lists_files:
                commands.append("mypy")  # given a path, it would ignore the list of files in its settings
            else:
                commands.append(f"{_LINTERS[name].command} {quote_argument(path)}")
        return commands

    def fallback_linters(self, path: str) -> list[str]:
        commands = (_LINTERS["ruff"].command, "flake8 --select=F", "pyflakes")
        return [f"{command} {quote_argument(path)}" for command in commands]

    def quick_linters(self, path: str) -> list[str]:
        ruff = f"{_LINTERS['ruff'].command} --no-cache --force-exclude"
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

    @classmethod
    def append_targets(cls, command: str, targets: Sequence[Target]) -> str | None:
        if not targets or not cls.is_plain_test_command(command):
            return None
        return " ".join([command, *(argument for target in targets for argument in _pytest_arguments(target))])

    @classmethod
    def is_surely_valid(cls, source: str) -> bool:
        # If AutoDev's Python rejects the source, the project's Python still decides, because it may be newer.
        return parse_python(source.encode(errors="surrogateescape")) is not None

    @classmethod
    def included_manifests(cls, text: str) -> list[str]:
        return _REQUIREMENTS_INCLUDE.findall(text)

    def _test_extras(self) -> list[str]:
        """Return the project's optional dependencies that its tests are likely to need."""
        try:
            extras = tomllib.loads(self.text("pyproject.toml"))["project"]["optional-dependencies"]
            return [name for name in extras if name in _EXTRAS_TO_INSTALL]
        except (ValueError, KeyError, TypeError, RecursionError):
            return []  # it has none, or the file is invalid, which pip will report

    def _configured_linters(self) -> list[str]:
        settings = self.text(*_SHARED_SETTINGS)
        return [
            name
            for name, linter in _LINTERS.items()
            if self.has(*linter.settings_files) or re.search(rf"^\[(tool\.)?{name}\b", settings, re.MULTILINE)
        ]

    def _command_without_pytest(self, target: Target) -> str | None:
        """Return the command for Django's runner or for unittest, if the project shows no sign of using pytest."""
        if "django" in self.text("tests/runtests.py"):
            return _django_command("python3 tests/runtests.py", "tests", target)
        test_files = self.matching(r"(^|/)test[^/]*\.py$")
        settings = self.text(*_SHARED_SETTINGS, *self.matching(r"^requirements[^/]*\.txt$"))
        if not test_files or "pytest" in settings or self.matching(_ONLY_FOR_PYTEST):
            return None
        samples = [self.text(path) for path in test_files[:_MAX_TEST_FILES_SAMPLED]]
        if any(_PYTEST_STYLE.search(text) for text in samples):
            return None
        if self.has("manage.py"):
            return _django_command("python3 manage.py test", ".", target)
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


def _pytest_arguments(target: Target) -> list[str]:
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
    if module := _module_name(target.path, root):
        words.append(quote_argument(module))
    return " ".join(words + _case_filter(target))


def _unittest_command(root: str, target: Target) -> str:
    """Return a command for unittest, which imports the tests from the folder `root`."""
    words = ["python3 -m unittest"]
    module = _module_name(target.path, root)
    if target.path.endswith(".py"):
        folder, file_name = posixpath.split(target.path)
        words += ["discover -s", quote_argument(folder or root), "-t", quote_argument(root), "-p", quote(file_name)]
    elif module or root != ".":
        words += ["discover -s", quote_argument(target.path if module else root), "-t", quote_argument(root)]
    return " ".join(words + _case_filter(target))


def _module_name(path: str, root: str) -> str:
    """Return the dotted name of a file or folder under `root`. It is empty for `root` itself."""
    return posixpath.relpath(path or root, root).removesuffix(".py").replace("/", ".").strip(".")


def _case_filter(target: Target) -> list[str]:
    return ["-k", quote(target.case.replace("::", "."))] if target.case else []
