"""C and C++, with CMake or Make. Make also serves any other project that has a Makefile."""

import posixpath
import re
from functools import cached_property
from pathlib import PurePosixPath
from shlex import quote

from autodev.languages.base import Project, Target, quote_argument

_SOURCE = r"\.(c|cc|cpp|cxx)$"
_MOST_SOURCES = 200


class Compiled(Project):
    suffixes = (".c", ".h", ".cc", ".cpp", ".cxx", ".hpp")

    def run(self, path: str) -> str | None:
        """With the other sources that have no `main`. A project that needs more is built, and its program is run."""
        others = [other for other in self.matching(_SOURCE) if other != path and not re.search(r"(^|/)test", other)]
        if len(others) > _MOST_SOURCES or not re.search(_SOURCE, path):
            return None
        sources = [path, *(other for other in others if not re.search(r"\bmain\s*\(", self.text(other)))]
        return f'program=$(mktemp) && {self._compiler(sources)} -lm -o "$program" && "$program"'

    def syntax(self, path: str) -> str | None:
        return f"{self._compiler([path])} -fsyntax-only"

    def linters(self, path: str) -> list[str]:
        if self.has(".clang-tidy") and (sources := self._sources(path)):
            return [f"clang-tidy --quiet {' '.join(map(quote_argument, sources))} -- {self._includes()}"]
        return []

    def spare_linters(self, path: str) -> list[str]:
        return [f"{self._compiler(sources)} -fsyntax-only -Wall -Wextra"] if (sources := self._sources(path)) else []

    def _compiler(self, sources: list[str]) -> str:
        program = "cc" if all(source.endswith((".c", ".h")) for source in sources) else "c++"
        return " ".join(filter(None, (program, self._includes(), *map(quote_argument, sources))))

    def _sources(self, path: str) -> list[str]:
        return [name for name in self.matching(_SOURCE) if PurePosixPath(name).is_relative_to(path)][:_MOST_SOURCES]

    def _includes(self) -> str:
        folders = {posixpath.dirname(header) or "." for header in self.matching(r"\.(h|hpp)$")}
        roots = {root for folder in folders for root in re.findall(r"^(?:.*/)?include\b", folder)}
        return " ".join(f"-I{quote(folder)}" for folder in sorted(folders | roots, key=lambda f: (len(f), f))[:30])


class CMake(Compiled):
    markers = ("CMakeLists.txt",)
    runner = r"ctest\b.*"

    def build(self) -> str | None:
        return f"cmake -S . -B {self._output} --log-level=WARNING && cmake --build {self._output}"

    def test(self, target: Target) -> str | None:
        if not re.search(r"enable_testing|include\s*\(\s*CTest", self.text("CMakeLists.txt"), re.IGNORECASE):
            return None
        # A file's test is usually named after it.
        name = target.case or re.sub(r"^tests?[_-]|[_-]tests?$", "", PurePosixPath(target.path).stem)
        chosen = name and f" -R {quote(re.escape(name))}"
        return f"{self.build()} && cd {self._output} && ctest --output-on-failure --no-tests=error{chosen}"

    @property
    def _output(self) -> str:
        return "cmake-build" if self.matching("^build/") else "build"


class Make(Compiled):
    markers = ("Makefile", "GNUmakefile", "makefile")
    runner = r"make (test|check)"

    def build(self) -> str | None:
        return "make"

    def test(self, target: Target) -> str | None:
        """Of single cases, only a goal that the tests' own goal depends on."""
        if not (goal := next((name for name in ("test", "check", "tests") if name in self._goals), None)):
            return None
        if not any(target):
            return f"make {goal}"
        # One with prerequisites of its own probably builds a program, and runs no test.
        is_case = target.case in self._goals[goal] and self._goals.get(target.case) == []
        return f"make {quote(target.case)}" if is_case else None

    def linters(self, path: str) -> list[str]:
        return ["make lint"] if "lint" in self._goals else super().linters(path)

    @cached_property
    def _goals(self) -> dict[str, list[str]]:
        """Each with its prerequisites."""
        rules = re.findall(r"^(\w[^:=#\n]*):(?!=)(.*)", self.text(*self.markers), re.MULTILINE)
        return {goal: needs.split() for goals, needs in rules for goal in goals.split()}
