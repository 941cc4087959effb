"""Python: its kinds of file, and the stages that a verdict runs. python_commands.py has the agents' commands."""

import posixpath
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from shlex import quote

from autodev.core.python_code import parse_python
from autodev.languages import python_imports, python_settings
from autodev.languages.base import Files, Grammar, Target, quote_argument
from autodev.languages.python_commands import (
    DJANGO_OWN_RUNNER,
    DJANGO_RUNNER,
    LINTERS,
    SYMPY_RUNNER,
    PythonCommands,
    module_name,
    pytest_arguments,
)
from autodev.languages.python_settings import PYTEST_SETTINGS, SHARED_SETTINGS
from autodev.languages.splitting import section_splitter
from autodev.languages.stages import Manifest, Requirement, Stage, StageKind

_REQUIREMENTS_INCLUDE = re.compile(r"^ *(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.MULTILINE)
# Django's runner leaves these out unless they are named, and then refuses the first and fails the second.
_NOT_IN_DJANGO_SUITE = ("tests/gis_tests/", "tests/test_runner_apps/")
_EXTENSION_SOURCE = r"\.(c|cc|cpp|pyx)$"
_FIND_MODULE = "import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))"
# Fails, and prints the path, if a package would be imported from outside the current folder.
_FIND_OTHER_COPY = (
    "import importlib.util as u, os, sys; del sys.path[0]; found = getattr(u.find_spec(sys.argv[1]), 'origin', None); "
    "sys.exit(found if found and not os.path.realpath(found).startswith(os.getcwd() + '/' + sys.argv[2]) else 0)"
)
_COMPILE_STDIN = (
    "import sys\ntry: compile(sys.stdin.buffer.read(), '-', 'exec')\n"
    "except SyntaxError as error: print('-:%s: %s' % (error.lineno, error.msg))"
)
_MANIFEST_SPLITTER = section_splitter(
    "project", "build-system", "dependency-groups", "options", "metadata", r"tool\.(uv|poetry)", r"[^\]\n]*dependencies"
)


class Python(PythonCommands):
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
    checker_settings = (r"\.?mypy\.ini", r"pyrightconfig\.json")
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
    is_imported_as_a_whole = False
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
    not_installed_output = (r".*python[\d.]*: No module named \S+\s*\Z",)
    missing_dependency_output = (
        "No module named",
        "Cannot find implementation or library stub",
        "could not be resolved",
    )

    def manifest(self) -> Manifest:
        return python_settings.read_manifest(self)

    def stages(self) -> list[Stage]:
        stages = []
        command = self.test(Target())
        if command and (self.folder == "." or self.suite_files()):  # a folder may hold only the settings for tests
            build = self.build_for_dependents()
            stages.append(Stage(StageKind.TESTS, command, needs=(build,) if build else ()))
        configured = self._configured_linters()
        if "mypy" in configured or python_settings.declared_mypy_command(self):
            stages.append(Stage(StageKind.TYPES, self._mypy_command()))
        if "pyright" in configured:
            stages.append(Stage(StageKind.TYPES, "pyright"))

        style_commands = [LINTERS[name].command for name in configured if name in ("flake8", "pylint")]
        tasks = self.text(*SHARED_SETTINGS, ".pre-commit-config.yaml", "Makefile")
        if "ruff" in configured:
            style_commands.append(f"{LINTERS['ruff'].command} --force-exclude")
        if "ruff" in configured and re.search(r"ruff[-. ]format", tasks):
            style_commands.append("ruff format --check --force-exclude")
        elif re.search(r"\[tool\.black\]|id: black\b", tasks):
            style_commands.append("black --check")
        for style_command in style_commands:
            stages.append(Stage(StageKind.LINT, style_command, is_advisory=True, file_suffixes=self.suffixes))
        return stages

    def build_for_dependents(self) -> str | None:
        if "ext_modules" in self.text("setup.py") and self.matching(_EXTENSION_SOURCE):
            return "python3 setup.py -q build_ext --inplace --force"
        return None

    def requirements(self, stage: Stage) -> list[Requirement]:
        requirements = []
        if "-m pytest" in stage.command:
            problem = (
                "pytest is not installed. Install it in the project's environment, or have sandbox.setup install it "
                "(`autodev init` proposes the commands)."
            )
            requirements.append(Requirement(f"python3 -c {quote(_FIND_MODULE)} pytest", problem))
        for folder in self._packages_that_need_installing(stage):
            name = posixpath.basename(folder)
            problem = (
                f"The tests would import `{name}` from {{output}}, and not from the repository. Install the project "
                "as editable in its own environment: `python3 -m venv .venv && .venv/bin/pip install -e .`."
            )
            probe = f"python3 -c {quote(_FIND_OTHER_COPY)} {quote(name)} {quote(folder)}"
            requirements.append(Requirement(probe, problem, tests_another_copy=True))
        return requirements

    def suite_files(self) -> list[str]:
        command = self.test(Target())
        if command == DJANGO_OWN_RUNNER:
            paths = self.matching(r"^tests/[^/]+/(.*/)?test[^/]*\.py$")
            return [path for path in paths if not path.startswith(_NOT_IN_DJANGO_SUITE)]
        if command == SYMPY_RUNNER:
            return self.matching(r"^sympy/.*/test_[^/]*\.py$")
        if "-m pytest" not in (command or ""):
            return self.matching(r"(^|/)test[^/]*\.py$")
        # pytest runs any file that it is given, even one that the project's settings leave out.
        patterns = python_settings.list_setting(self, "python_files", *PYTEST_SETTINGS) or ["test_*.py", "*_test.py"]
        folders = python_settings.list_setting(self, "testpaths", *PYTEST_SETTINGS)
        folder_patterns = [f"{posixpath.normpath(folder)}/*".removeprefix("./") for folder in folders] or ["*"]
        left_out = python_settings.list_setting(self, "norecursedirs", *PYTEST_SETTINGS)
        left_out += re.findall(r"--ignore(?:-glob)?[= ]([\w./*-]+)", self.text(*PYTEST_SETTINGS))
        return [
            path
            for path in self.matching(r"\.py$")
            if any(PurePosixPath(path).match(pattern) for pattern in patterns)
            and any(fnmatchcase(f"{path}/", pattern) for pattern in folder_patterns)
            and not any(fnmatchcase(f"/{path}/", f"*/{pattern.strip('/')}/*") for pattern in left_out)
        ]

    def select_tests(self, stage: Stage, paths: Sequence[str]) -> str | None:
        runner = stage.script or stage.command
        if runner == SYMPY_RUNNER or self.is_plain_test_command(runner):
            return " ".join([runner, *map(quote_argument, paths)])
        if stage.command != self.test(Target()):
            return None
        if stage.command in (DJANGO_OWN_RUNNER, DJANGO_RUNNER):
            root = "tests" if stage.command == DJANGO_OWN_RUNNER else "."
            return " ".join([stage.command, *(quote_argument(module_name(path, root)) for path in paths)])
        root = str(self._import_root(PurePosixPath(paths[0])))
        search_path = "" if root == "." else f"PYTHONPATH={quote(root)} "
        return " ".join(
            [f"{search_path}python3 -m unittest", *(quote_argument(module_name(path, root)) for path in paths)]
        )

    def without_folders(self, stage: Stage, folders: Sequence[str]) -> Stage:
        # In one process, the `tests` packages and `conftest.py` files of several projects would clash.
        suite = self.suite_files()
        ignored = tuple(f"{folder}/" for folder in folders if any(path.startswith(f"{folder}/") for path in suite))
        if not ignored or not self.is_plain_test_command(stage.command):
            return stage
        command = " ".join([stage.command, *(quote(f"--ignore={folder}") for folder in ignored)])
        return replace(stage, command=command, script=stage.command, ignored_folders=ignored)

    @classmethod
    def import_names(cls, path: str, files: Files) -> Iterable[str]:
        return python_imports.module_names(path, files.paths)

    @classmethod
    def imports(cls, path: str, text: str) -> Iterable[str]:
        return python_imports.imported_names(path, text)

    @classmethod
    def append_targets(cls, command: str, targets: Sequence[Target]) -> str | None:
        if not targets or not cls.is_plain_test_command(command):
            return None
        return " ".join([command, *(argument for target in targets for argument in pytest_arguments(target))])

    @classmethod
    def is_surely_valid(cls, source: str) -> bool:
        # If AutoDev's Python rejects the source, the project's Python still decides, because it may be newer.
        return parse_python(source.encode(errors="surrogateescape")) is not None

    @classmethod
    def included_manifests(cls, text: str) -> list[str]:
        return _REQUIREMENTS_INCLUDE.findall(text)

    def _packages_that_need_installing(self, stage: Stage) -> list[str]:
        """Return the folders of the packages that the tests can import only from where they are installed."""
        if stage.command == DJANGO_OWN_RUNNER:
            return self._top_level_packages()
        test_setup = self.text("conftest.py", "tests/conftest.py", "tests/__init__.py")
        extends_path = "sys.path" in test_setup or python_settings.list_setting(self, "pythonpath", *PYTEST_SETTINGS)
        if extends_path or self.matching(r"^src/.*(conftest|/test_[^/]*)\.py$"):
            return []
        return [folder for folder in self._top_level_packages() if folder.startswith("src/")]
