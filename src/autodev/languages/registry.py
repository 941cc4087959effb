"""The list of languages, and the questions about files, projects and output that all of them answer together."""

import pkgutil
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import PurePosixPath

from autodev.languages.base import Files, Patterns, Project, Target
from autodev.languages.general import AnyLanguage
from autodev.languages.splitting import FileSplitter
from autodev.workspace.git.objects import Blob, SnapshotStore

# If one folder holds several kinds of project, the earlier in this list is preferred.
_REGISTERED = (
    "autodev.languages.python:Python",
    "autodev.languages.rust:Cargo",
    "autodev.languages.go:Go",
    "autodev.languages.java:Maven",
    "autodev.languages.java:Gradle",
    "autodev.languages.javascript:Npm",
    "autodev.languages.c:CMake",
    "autodev.languages.c:Autotools",
    "autodev.languages.c:Make",
)

PROJECT_TYPES: tuple[type[Project], ...] = tuple(pkgutil.resolve_name(name) for name in _REGISTERED)
SOURCE_SUFFIXES = tuple(suffix for kind in PROJECT_TYPES for suffix in kind.suffixes)
FOLDER_MODULES = tuple(stem for kind in PROJECT_TYPES for stem in kind.folder_modules)
INTERPRETERS = tuple(kind.interpreter for kind in PROJECT_TYPES if kind.interpreter)
_MARKERS = {marker for kind in PROJECT_TYPES for marker in kind.markers}
_FILES_PER_READ = 500
_SPLITTERS = {name: splitter for kind in PROJECT_TYPES for name, splitter in kind.splitters.items()}
_DOCTESTS = {suffix: kind.doctest for kind in PROJECT_TYPES if kind.doctest for suffix in kind.suffixes}


def _any_of(select: Callable[[type[Project]], Patterns]) -> str:
    """Join one attribute of every language into a single pattern."""
    patterns = dict.fromkeys(pattern for kind in (*PROJECT_TYPES, AnyLanguage) for pattern in select(kind))
    return "|".join(patterns)


def _path_pattern(select: Callable[[type[Project]], Patterns]) -> re.Pattern[str]:
    return re.compile(f"(^|/)({_any_of(select)})$", re.DOTALL)


_TEST_PATH = _path_pattern(lambda kind: kind.test_paths + kind.test_files)
_TEST_FILE = _path_pattern(lambda kind: kind.test_files)
_RUNNER_SETTING = _path_pattern(lambda kind: kind.runner_settings)
_CHECKER_SETTING = _path_pattern(lambda kind: kind.checker_settings)
_PROSE = re.compile(
    r"\.(md|mdx|rst|adoc)$|^docs?/.*\.(txt|png|svg|jpe?g|gif)$|(^|/)\.(changeset|github)/|(^|/)\.(mailmap|gitignore)$"
    r"|(^|/)(README|CHANGE(S|LOG)|NEWS|HISTORY|AUTHORS|CONTRIBUTORS|LICEN[SC]E|COPYING|NOTICE)(\.txt)?$"
)
_MANIFEST = _path_pattern(lambda kind: kind.manifests + kind.lock_files)
_LOCK_FILE = _path_pattern(lambda kind: kind.lock_files)
_DEPENDENCY_LIST = _path_pattern(lambda kind: kind.dependency_lists)
_INSTALL_BYPRODUCT = _path_pattern(lambda kind: kind.install_byproducts)
_TEST_COMMAND = re.compile(rf"\b({_any_of(lambda kind: kind.test_command_words)})\b")

# `Project` explains each of these.
NO_TESTS_OUTPUT = re.compile(_any_of(lambda kind: kind.no_tests_output), re.MULTILINE)
TESTS_RAN_OUTPUT = re.compile(_any_of(lambda kind: kind.tests_ran_output), re.MULTILINE)
NO_TESTS_ERROR_OUTPUT = re.compile(_any_of(lambda kind: kind.no_tests_error_output), re.MULTILINE)
NOT_INSTALLED_OUTPUT = re.compile(_any_of(lambda kind: kind.not_installed_output), re.MULTILINE)
MISSING_DEPENDENCY_OUTPUT = re.compile(_any_of(lambda kind: kind.missing_dependency_output), re.MULTILINE)
NO_NETWORK_OUTPUT = re.compile(_any_of(lambda kind: kind.no_network_output), re.MULTILINE | re.IGNORECASE)


def files_of(trees: SnapshotStore, tree: str) -> Files:
    """Return the files of a snapshot. Each is read from git when it is first needed."""
    blobs = trees.blobs(tree)

    @cache
    def manifests() -> dict[str, str]:
        # A workspace can have hundreds, and a git process for each would take seconds.
        paths = [path for path in blobs if path.rpartition("/")[2] in _MARKERS]
        return dict(zip(paths, read_batch(paths), strict=True))

    @cache
    def read(path: str) -> str:
        if path.rpartition("/")[2] in _MARKERS:
            return manifests()[path]
        return trees.git("cat-file", "blob", blobs[path]).decode("utf-8-sig", errors="replace")

    def read_batch(paths: Sequence[str]) -> Iterator[str]:
        for start in range(0, len(paths), _FILES_PER_READ):
            batch = [Blob(mode=0, id=blobs[path]) for path in paths[start : start + _FILES_PER_READ]]
            contents = trees.read(batch)
            yield from (contents[blob].decode("utf-8-sig", errors="replace") for blob in batch)

    return Files(blobs, read, read_batch)


def projects_at(files: Files, path: str) -> list[Project]:
    """Return the projects that a file or folder is in, nearest first. Those of a file's language precede the rest."""
    folders = [str(folder) for folder in (PurePosixPath(path), *PurePosixPath(path).parents)]
    candidates = (kind(files, folder) for folder in folders for kind in PROJECT_TYPES)
    marked = [project for project in candidates if project.has(*project.markers)]
    outermost = {type(project): project for project in marked}
    projects = [project for project in marked if project.can_be_nested or project is outermost[type(project)]]

    # A Makefile at the root is often only shorthand for a language that needs no marker, so that language precedes it.
    shorthand = [project for project in projects if project.serves_any_language and project.folder == "."]
    position = projects.index(shorthand[0]) if shorthand else len(projects)
    projects[position:position] = [kind(files, ".") for kind in PROJECT_TYPES if not kind.needs_marker]
    return sorted(projects, key=lambda project: not path.endswith(project.suffixes))


def default_image(files: Files, folder: str) -> str:
    """Return the container image of the nearest project that has tests, or else of the nearest that has any code."""
    with_code = [project for project in projects_at(files, folder) if project.has_source_in(project.folder)]
    with_tests = [project for project in with_code if project.test(Target())]
    preferred = with_tests or with_code
    image = preferred[0].image if preferred else Project.image
    return f"docker.io/library/{image}"  # Podman accepts no short names


def looks_like_test_command(command: str) -> bool:
    """Whether a shell command mentions a known test runner."""
    return bool(_TEST_COMMAND.search(command))


def is_test_path(path: str) -> bool:
    """Whether the path is like that of a test, or of a test's helper or data."""
    return bool(_TEST_PATH.search(path))


def is_test_file(path: str) -> bool:
    """Whether the file can be given to a test runner, which a helper or a fixture cannot."""
    return bool(_TEST_FILE.search(path))


def belongs_to_tests(path: str, files: Files) -> bool:
    """Whether the whole file is for tests, going by its path or by how the source declares it."""
    if is_test_path(path) and not _DEPENDENCY_LIST.search(path):
        return True
    return any(kind.is_declared_as_test(path, files) for kind in PROJECT_TYPES if path.endswith(kind.suffixes))


def is_runner_setting(path: str) -> bool:
    """Whether the file can change how tests run, as `conftest.py` and `Makefile` can."""
    return bool(_RUNNER_SETTING.search(path))


def is_checker_setting(path: str) -> bool:
    """Whether the file can change what a type checker reports, as `tsconfig.json` can."""
    return bool(_CHECKER_SETTING.search(path))


def is_prose(path: str) -> bool:
    """Whether the file is documentation, or something else that is written for people and that tests seldom read."""
    return bool(_PROSE.search(path)) and not is_test_path(path)


def is_manifest(path: str) -> bool:
    """Whether the file declares or locks dependencies."""
    return bool(_MANIFEST.search(path))


def is_lock_file(path: str) -> bool:
    return bool(_LOCK_FILE.search(path))


def is_install_byproduct(path: str) -> bool:
    """Whether the path is something that installing leaves behind and no test depends on, such as `__pycache__`."""
    return bool(_INSTALL_BYPRODUCT.search(path))


def splitter_for(path: str) -> FileSplitter | None:
    """Return the splitter for a kind of file that mixes source with tests or runner settings."""
    file = PurePosixPath(path)
    return _SPLITTERS.get(file.name) or _SPLITTERS.get(file.suffix)


def may_mix_source_and_tests(path: str) -> bool:
    """Whether such a file can hold tests, doctests or runner settings beside its source."""
    return splitter_for(path) is not None or PurePosixPath(path).suffix in _DOCTESTS


def doctests_in(path: str, content: bytes) -> set[str]:
    """Return the text of each doctest in a file, with its white space normalized."""
    pattern = _DOCTESTS.get(PurePosixPath(path).suffix)
    if not pattern:
        return set()
    matches = re.finditer(pattern, content.decode(errors="replace"), re.MULTILINE)
    return {" ".join(match[0].split()) for match in matches}
