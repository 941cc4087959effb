"""Which projects a place in the repository belongs to."""

from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePosixPath

from autodev.languages.base import Files, Project, Target
from autodev.languages.c import CMake, Make
from autodev.languages.go import Go
from autodev.languages.java import Maven
from autodev.languages.javascript import Npm
from autodev.languages.python import Python
from autodev.languages.rust import Cargo
from autodev.workspace.git.objects import SnapshotStore

PROJECT_TYPES: tuple[type[Project], ...] = (Python, Cargo, Go, Maven, Npm, CMake, Make)
SOURCE_SUFFIXES = tuple(suffix for kind in PROJECT_TYPES for suffix in kind.suffixes)


def files_of(trees: SnapshotStore, tree: str) -> Files:
    @cache
    def read(path: str) -> str:
        return trees.git("cat-file", "blob", blobs[path]).decode("utf-8-sig", errors="replace")

    return Files(blobs := trees.blobs(tree), read)


def projects_at(files: Files, path: str) -> list[Project]:
    """The nearest first, and for a file those of its language before the rest. Python needs no marker."""
    places = [str(place) for place in PurePosixPath(path, "_").parents]
    found = [
        project for place in places for kind in PROJECT_TYPES if (project := kind(files, place)).has(*kind.markers)
    ]
    # A sub-folder's CMakeLists.txt is a part of the outer one, and a Makefile beside Python is only shorthand.
    outermost = next((project for project in reversed(found) if isinstance(project, CMake)), None)
    found = [project for project in found if not isinstance(project, CMake) or project is outermost]
    position = next((n for n, p in enumerate(found) if isinstance(p, Make) and p.place == "."), len(found))
    found.insert(position, Python(files, "."))
    return sorted(found, key=lambda project: not path.endswith(project.suffixes))


def default_image(files: Files, folder: str) -> str:
    """That of the nearest project with tests, else with any code."""
    projects = [project for project in projects_at(files, folder) if project.covers(project.place)]
    tested_first = sorted(projects, key=lambda project: not project.test(Target()))
    return (
        f"docker.io/library/{tested_first[0].image if tested_first else Project.image}"  # Podman takes no short names
    )


def test_commands(files: Files, folder: str, changed: Iterable[str] = ()) -> Iterator[str]:
    """That of the nearest project with tests, and those of other languages that have a changed file."""
    untested, is_first = set(changed), True
    for project in projects_at(files, folder):
        own = {path for path in untested if path.endswith(project.suffixes)}
        if (is_first or own) and (command := project.test(Target())):
            yield project.started_in(folder, command)
            untested, is_first = untested - own, False
