"""Python, with pytest, unittest or Django's runner."""

import posixpath
import re
from pathlib import PurePosixPath
from shlex import quote

from autodev.languages.base import Project, Target, quote_argument

_TEST_FILE = r"(^|/)(test_[^/]*\.py|[^/]*_test\.py|conftest\.py|pytest\.ini)$"
_REQUIREMENTS = r"^((dev|tests?)[-_])?requirements([-_/](base|dev|tests?))?\.txt$"
_COMPILE = 'import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")'
_BUGS = "F63,F7,F82"
_MOST_SAMPLED = 20
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini")
# By the name of its section in those: a linter's own settings files, and its command for a path.
_LINTERS = {
    "ruff": (("ruff.toml", ".ruff.toml"), "ruff check --no-fix --output-format concise"),
    "flake8": ((".flake8",), "flake8"),
    "pylint": ((".pylintrc", "pylintrc"), "pylint --recursive=y"),
    "mypy": (("mypy.ini", ".mypy.ini"), "mypy"),
    "pyright": (("pyrightconfig.json",), "pyright"),
    "bandit": ((".bandit",), "bandit -q -r"),
}


class Python(Project):
    markers = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
    suffixes = (".py",)
    runner = r"(python[\d.]* -m )?pytest( -[\w=-]+)*"
    image = "python:3.12-bookworm"

    def setup(self) -> list[str]:
        if not self.matching(r"\.py$"):
            return []
        environment = "python3 -m venv .venv"
        if self.has("uv.lock"):
            return [environment, ".venv/bin/pip install uv", ".venv/bin/uv sync --inexact --all-extras"]
        if self.has("poetry.lock") or "[tool.poetry" in self.text("pyproject.toml"):
            poetry = "python3 -m venv /tmp/poetry && /tmp/poetry/bin/pip install poetry"
            return [environment, poetry, "/tmp/poetry/bin/poetry install --all-extras"]
        wanted = [f"-r {quote_argument(path)}" for path in self.matching(_REQUIREMENTS)]
        if self.has("setup.py") or re.search(r"^\[(project|build-system)\]", self.text("pyproject.toml"), re.MULTILINE):
            extras = self.text("pyproject.toml").partition("[project.optional-dependencies]")[2].partition("\n[")[0]
            names = ",".join(re.findall(r"^(dev|tests?|testing) *=", extras, re.MULTILINE))
            wanted.append(f"-e {quote(f'.[{names}]' if names else '.')}")
        wanted += ["pytest"] * ("pytest" in (self.test(Target()) or ""))
        return [environment, f".venv/bin/pip install {' '.join(wanted)}"] if wanted else []

    def build(self) -> str | None:
        if "ext_modules" in self.text("setup.py"):
            return "python3 setup.py build_ext --inplace"
        tops = sorted({path.partition("/")[0] for path in self.matching(r"\.py$")})
        return f"python3 -m compileall -q {' '.join(map(quote_argument, tops))}" if tops else None

    def test(self, target: Target) -> str | None:
        if runner := self._other_runner():
            return _unittest_command(*runner, target)
        return f"python3 -m pytest -q --tb=short{narrowing(target)}" if self.matching(_TEST_FILE) else None

    def run(self, path: str) -> str | None:
        """A module of a package runs as one, or it could not import its neighbours."""
        root = self._import_root(file := PurePosixPath(path))
        if root == file.parent:
            return f"python3 {quote_argument(path)}"
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        return f"PYTHONPATH={quote(str(root))}${{PYTHONPATH:+:$PYTHONPATH}} python3 -m {quote(module)}"

    def syntax(self, path: str) -> str | None:
        return f"python3 -c {quote(_COMPILE)} {quote_argument(path)}"

    def linters(self, path: str) -> list[str]:
        settings, chosen = self.text(*_SHARED_SETTINGS), self._chosen_linters()
        # Given a path, mypy sets its own list of files aside.
        knows_files = path == "." and re.search(r"^files\s*=", settings + self.text("mypy.ini"), re.MULTILINE)
        return [
            _LINTERS[name][1] + ("" if name == "mypy" and knows_files else f" {quote_argument(path)}")
            for name in chosen
        ]

    def spare_linters(self, path: str) -> list[str]:
        return [
            f"{command} {quote_argument(path)}" for command in (_LINTERS["ruff"][1], "flake8 --select=F", "pyflakes")
        ]

    def quick_linters(self, path: str) -> list[str]:
        """Where the project has set up none, only what is certain to be a bug."""
        ruff, chosen = f"{_LINTERS['ruff'][1]} --no-cache --force-exclude", self._chosen_linters()
        commands = {
            f"{ruff} --stdin-filename": "ruff" in chosen,
            "flake8 - --stdin-display-name": "flake8" in chosen,
            f"{ruff} --isolated --select {_BUGS} --stdin-filename": True,
            f"flake8 - --isolated --select {_BUGS} --stdin-display-name": True,
        }
        return [f"{command} {quote_argument(path)}" for command, fits in commands.items() if fits]

    def _chosen_linters(self) -> list[str]:
        settings = self.text(*_SHARED_SETTINGS)
        return [
            name
            for name, (files, _) in _LINTERS.items()
            if self.has(*files) or re.search(rf"^\[(tool\.)?{name}\b", settings, re.MULTILINE)
        ]

    def _other_runner(self) -> tuple[str, str] | None:
        """For a project with no sign of pytest: the command, and the folder that tests are named from."""
        if self.has("tests/runtests.py") and "django" in self.text("tests/runtests.py"):
            return "python3 tests/runtests.py", "tests"
        tests = self.matching(r"(^|/)test[^/]*\.py$")
        settings = self.text(*_SHARED_SETTINGS, *self.matching(r"^requirements[^/]*\.txt$"))
        if not tests or "pytest" in settings or self.matching(r"(^|/)(conftest\.py|pytest\.ini|[^/]*_test\.py)$"):
            return None
        texts = [self.text(path) for path in tests[:_MOST_SAMPLED]]
        if any(re.search(r"pytest|^(async )?def test|^class Test\w*:", text, re.MULTILINE) for text in texts):
            return None
        if self.has("manage.py"):
            return "python3 manage.py test", ""
        # unittest finds only what it can import from one folder.
        roots = {str(self._import_root(PurePosixPath(path))) for path in tests}
        if len(roots) > 1 or not any("unittest" in text for text in texts):
            return None
        return "python3 -m unittest", "" if (root := roots.pop()) == "." else root

    def _import_root(self, file: PurePosixPath) -> PurePosixPath:
        root = file.parent
        while root.name and self.has(f"{root}/__init__.py"):
            root = root.parent
        return root


def _unittest_command(runner: str, root: str, target: Target) -> str:
    chosen = target.case and f" -k {quote(target.case.replace('::', '.'))}"
    module = (
        re.sub(r"\.py$", "", posixpath.relpath(target.path or root or ".", root or ".")).replace("/", ".").strip(".")
    )
    if not runner.endswith("unittest"):
        return f"{runner}{module and f' {quote_argument(module)}'}{chosen}"
    if not (root or module):
        return runner + chosen
    is_file = target.path.endswith(".py")
    start = (posixpath.dirname(target.path) if is_file else module and target.path) or root or "."
    pattern = f" -p {quote(posixpath.basename(target.path))}" * is_file
    return f"{runner} discover -s {quote_argument(start)} -t {quote_argument(root or '.')}{pattern}{chosen}"


def narrowing(target: Target) -> str:
    """What follows a pytest command."""
    if target.path:
        return " " + quote_argument("::".join(filter(None, target)))
    return target.case and f" -k {quote(' and '.join(re.split(r'::|[.]', target.case)))}"
