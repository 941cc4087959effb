"""Python, with pytest."""

import re
from pathlib import PurePosixPath
from shlex import quote

from autodev.verify.projects.project import Project, Target, argument

_TEST_FILE = r"(^|/)(test_[^/]*\.py|[^/]*_test\.py|conftest\.py|pytest\.ini)$"
_COMPILE = 'import sys; sys.tracebacklimit = 0; compile(open(sys.argv[1], "rb").read(), sys.argv[1], "exec")'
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

    def build(self) -> str | None:
        if "ext_modules" in self.text("setup.py"):
            return "python3 setup.py build_ext --inplace"
        tops = sorted({path.partition("/")[0] for path in self.matching(r"\.py$")})
        return f"python3 -m compileall -q {' '.join(map(argument, tops))}" if tops else None

    def test(self, target: Target) -> str | None:
        return f"python3 -m pytest -q --tb=short{narrowing(target)}" if self.matching(_TEST_FILE) else None

    def run(self, path: str) -> str | None:
        """A module of a package runs as one, or it could not import its neighbours."""
        root = (file := PurePosixPath(path)).parent
        while root.name and self.has(f"{root}/__init__.py"):
            root = root.parent
        if root == file.parent:
            return f"python3 {argument(path)}"
        module = ".".join(file.relative_to(root).with_suffix("").parts)
        return f"PYTHONPATH={quote(str(root))}${{PYTHONPATH:+:$PYTHONPATH}} python3 -m {quote(module)}"

    def syntax(self, path: str) -> str | None:
        return f"python3 -c {quote(_COMPILE)} {argument(path)}"

    def linters(self, path: str) -> list[str]:
        settings = self.text(*_SHARED_SETTINGS)
        chosen = [
            name
            for name, (files, _) in _LINTERS.items()
            if self.has(*files) or re.search(rf"^\[(tool\.)?{name}\b", settings, re.MULTILINE)
        ]
        # Given a path, mypy sets its own list of files aside.
        knows_files = path == "." and re.search(r"^files\s*=", settings + self.text("mypy.ini"), re.MULTILINE)
        return [_LINTERS[name][1] + ("" if name == "mypy" and knows_files else f" {argument(path)}") for name in chosen]

    def spare_linters(self, path: str) -> list[str]:
        return [f"{command} {argument(path)}" for command in (_LINTERS["ruff"][1], "flake8 --select=F", "pyflakes")]


def narrowing(target: Target) -> str:
    """What follows a pytest command."""
    if target.path:
        return " " + argument("::".join(filter(None, target)))
    return target.case and f" -k {quote(' and '.join(re.split(r'::|[.]', target.case)))}"
