"""Python, with pytest, unittest, or Django's or SymPy's runner."""

import posixpath
import re
import tomllib
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from shlex import quote
from typing import NamedTuple

from autodev.core.python_code import parse_python
from autodev.languages import python_imports, python_settings
from autodev.languages.base import Files, Grammar, Project, Target, quote_argument
from autodev.languages.python_settings import PYTEST_SETTINGS, SHARED_SETTINGS
from autodev.languages.splitting import section_splitter
from autodev.languages.stages import Manifest, Requirement, Stage, StageKind

_SIGN_OF_PYTEST_SUITE = r"(^|/)(test_[^/]*\.py|[^/]*_test\.py|conftest\.py|pytest\.ini)$"
_ONLY_FOR_PYTEST = r"(^|/)(conftest\.py|pytest\.ini|[^/]*_test\.py)$"
_PYTEST_STYLE = re.compile(r"pytest|^(async )?def test|^class Test\w*:", re.MULTILINE)
_MAX_TEST_FILES_SAMPLED = 20
_REQUIREMENTS_TO_INSTALL = r"^((dev|tests?)[-_])?requirements([-_/](base|dev|tests?))?\.txt$"
_REQUIREMENTS_INCLUDE = re.compile(r"^ *(?:-[rc]|--requirement|--constraint)[ =]*(\S+)", re.MULTILINE)
_INSTALL_BY_LOCK_FILE = {
    "uv.lock": "uv sync",
    "poetry.lock": "poetry lock && poetry install",
    "pdm.lock": "pdm install",
    "Pipfile.lock": "pipenv install --dev",
}
_EXTRAS_TO_INSTALL = ("dev", "test", "tests", "testing")
_DJANGO_OWN_RUNNER = "python3 tests/runtests.py"
_DJANGO_RUNNER = "python3 manage.py test"
_SYMPY_RUNNER = "PYTHONHASHSEED=0 python3 bin/test --no-colors --seed 0"  # so that both versions get the same chances
# Django's runner leaves these out unless they are named, and then refuses the first and fails the second.
_NOT_IN_DJANGO_SUITE = ("tests/gis_tests/", "tests/test_runner_apps/")
_EXTENSION_SOURCE = r"\.(c|cc|cpp|pyx)$"
_FIND_MODULE = "import importlib.util as u, sys; sys.exit(not u.find_spec(sys.argv[1]))"
# Fails, and prints the path, if a package would be imported from outside the current folder.
_FIND_OTHER_COPY = (
    "import importlib.util as u, os, sys; del sys.path[0]; found = getattr(u.find_spec(sys.argv[1]), 'origin', None); "
    "sys.exit(found if found and not os.path.realpath(found).startswith(os.getcwd() + '/' + sys.argv[2]) else 0)"
)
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


# The key is the name of the linter's section in `SHARED_SETTINGS`.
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
        commands = []
        for name in self._configured_linters():
            if name == "mypy" and path == ".":
                commands.append(self._mypy_command())
            elif name == "pyright" and path == ".":
                commands.append("pyright")  # given a path, it would ignore the `include` of its settings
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

        style_commands = [_LINTERS[name].command for name in configured if name in ("flake8", "pylint")]
        tasks = self.text(*SHARED_SETTINGS, ".pre-commit-config.yaml", "Makefile")
        if "ruff" in configured:
            style_commands.append(f"{_LINTERS['ruff'].command} --force-exclude")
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
        if command == _DJANGO_OWN_RUNNER:
            paths = self.matching(r"^tests/[^/]+/(.*/)?test[^/]*\.py$")
            return [path for path in paths if not path.startswith(_NOT_IN_DJANGO_SUITE)]
        if command == _SYMPY_RUNNER:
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
        if runner == _SYMPY_RUNNER or self.is_plain_test_command(runner):
            return " ".join([runner, *map(quote_argument, paths)])
        if stage.command != self.test(Target()):
            return None
        if stage.command in (_DJANGO_OWN_RUNNER, _DJANGO_RUNNER):
            root = "tests" if stage.command == _DJANGO_OWN_RUNNER else "."
            return " ".join([stage.command, *(quote_argument(_module_name(path, root)) for path in paths)])
        root = str(self._import_root(PurePosixPath(paths[0])))
        search_path = "" if root == "." else f"PYTHONPATH={quote(root)} "
        return " ".join(
            [f"{search_path}python3 -m unittest", *(quote_argument(_module_name(path, root)) for path in paths)]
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
        return " ".join([command, *(argument for target in targets for argument in _pytest_arguments(target))])

    @classmethod
    def is_surely_valid(cls, source: str) -> bool:
        # If AutoDev's Python rejects the source, the project's Python still decides, because it may be newer.
        return parse_python(source.encode(errors="surrogateescape")) is not None

    @classmethod
    def included_manifests(cls, text: str) -> list[str]:
        return _REQUIREMENTS_INCLUDE.findall(text)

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

    def _packages_that_need_installing(self, stage: Stage) -> list[str]:
        """Return the folders of the packages that the tests can import only from where they are installed."""
        if stage.command == _DJANGO_OWN_RUNNER:
            return self._top_level_packages()
        extends_path = python_settings.list_setting(self, "pythonpath", *PYTEST_SETTINGS) or "sys.path" in self.text(
            "conftest.py", "tests/conftest.py", "tests/__init__.py"
        )
        if extends_path or self.matching(r"^src/.*(conftest|/test_[^/]*)\.py$"):
            return []
        return [folder for folder in self._top_level_packages() if folder.startswith("src/")]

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
            for name, linter in _LINTERS.items()
            if self.has(*linter.settings_files) or re.search(rf"^\[(tool\.)?{name}\b", settings, re.MULTILINE)
        ]

    def _command_without_pytest(self, target: Target) -> str | None:
        """Return the command for the project's own runner, or for unittest if it shows no sign of using pytest."""
        if "django" in self.text("tests/runtests.py"):
            return _django_command(_DJANGO_OWN_RUNNER, "tests", target)
        if "sympy" in self.text("bin/test"):
            paths = [quote_argument(target.path)] if target.path else []
            return " ".join([_SYMPY_RUNNER, *paths, *_case_filter(target)])
        test_files = self.matching(r"(^|/)test[^/]*\.py$")
        settings = self.text(*SHARED_SETTINGS, *self.matching(r"^requirements[^/]*\.txt$"))
        if not test_files or "pytest" in settings or self.matching(_ONLY_FOR_PYTEST):
            return None
        samples = [self.text(path) for path in test_files[:_MAX_TEST_FILES_SAMPLED]]
        if any(_PYTEST_STYLE.search(text) for text in samples):
            return None
        if self.has("manage.py"):
            return _django_command(_DJANGO_RUNNER, ".", target)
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
