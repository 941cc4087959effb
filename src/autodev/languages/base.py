"""What every kind of project offers. Its paths are relative to its own folder, where its commands run."""

import posixpath
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from shlex import quote
from typing import ClassVar, NamedTuple


class Files(NamedTuple):
    """One version of the repository."""

    paths: Collection[str]
    read: Callable[[str], str]


class Target(NamedTuple):
    """Either part may be empty."""

    path: str = ""  # a file or a folder
    case: str = ""


@dataclass(frozen=True)
class Project:
    """A method answers None where this project has no such command."""

    markers: ClassVar[tuple[str, ...]]  # a file that shows where such a project is
    suffixes: ClassVar[tuple[str, ...]]
    runner: ClassVar[str]  # the pattern of its plain test command
    image: ClassVar[str] = "buildpack-deps:bookworm"  # one of Docker's official ones

    files: Files
    place: str  # relative to the repository

    def setup(self) -> list[str]:
        """Commands that install its dependencies. They need no more than `image` has."""
        return []

    def build(self) -> str | None:
        return None

    def test(self, target: Target) -> str | None:
        return None

    def run(self, path: str) -> str | None:
        """Arguments can follow the command."""
        return None

    def syntax(self, path: str) -> str | None:
        """The language's own parser, where it can run on one file alone."""
        return None

    def linters(self, path: str) -> list[str]:
        """Those that the project has set up. `path` may be a folder, or "." for all of it."""
        return []

    def spare_linters(self, path: str) -> list[str]:
        """For a project that has set up none. The first that is installed runs."""
        return []

    def quick_linters(self, path: str) -> list[str]:
        """Those that read one file from standard input, fast enough for each edit. The first that is installed runs."""
        return []

    def started_in(self, folder: str, command: str) -> str:
        """`command`, for a shell that is in another folder of the repository."""
        way = posixpath.relpath(f"/{self.place}", f"/{folder}")
        return command if way == "." else f"cd {quote_argument(way)} && {command}"

    def own(self, path: str) -> str:
        """From a path that is relative to the repository."""
        return posixpath.relpath(f"/{path}", f"/{self.place}")

    def covers(self, path: str) -> bool:
        """Whether a file or a folder of the repository holds any of this language."""
        within = "" if path == "." else f"{path}/"
        return any(name.endswith(self.suffixes) and f"{name}/".startswith(within) for name in self.files.paths)

    def has(self, *names: str) -> bool:
        return any(self._in_repository(name) in self.files.paths for name in names)

    def text(self, *names: str) -> str:
        return "\n".join(self.files.read(self._in_repository(name)) for name in names if self.has(name))

    def matching(self, pattern: str) -> list[str]:
        return sorted(filter(re.compile(pattern).search, self._paths))

    def _in_repository(self, name: str) -> str:
        return posixpath.normpath(f"{self.place}/{name}")

    @cached_property
    def _paths(self) -> list[str]:
        prefix = "" if self.place == "." else f"{self.place}/"
        return [path.removeprefix(prefix) for path in self.files.paths if path.startswith(prefix)]


def quote_argument(path: str) -> str:
    """Quoted, and never taken for an option."""
    return quote(f"./{path}" if path.startswith("-") else path)
