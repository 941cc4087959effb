"""Recognising the files that tools generate: caches, installed packages and build products.

Unless git already tracks them, they stay out of a patch, with or without a .gitignore.
"""

import os
import re
from fnmatch import fnmatch
from pathlib import Path

# These are not worth copying from the user's repository either.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".autodev-replaced")
DEPENDENCY_FOLDERS = (".venv", "node_modules", ".tox", ".nox")
_OUTPUT_FOLDER = re.compile(
    r"dist|build|target|out|lib|esm?|cjs|coverage|\.next|\.nuxt|\.svelte-kit|(dist|build)[-_].*"
)

# In the syntax of .gitignore.
PATTERNS = (
    *(f"{name}/" for name in CACHES),
    *DEPENDENCY_FOLDERS,
    *("*.py[co]", "*.egg-info/", ".eggs/", ".coverage", ".coverage.*", "htmlcov/", ".nyc_output/", ".gradle/"),
    *("*.o", "*.so", "*.class", "a.out", "*.tsbuildinfo", "nohup.out", ".DS_Store", "*.bak", "*.orig", "*.rej"),
)

# Each alternative has one group, which is the generated folder.
_FILE_IN_GENERATED_FOLDER = re.compile(
    r"(.+)/(?:pyvenv\.cfg|CACHEDIR\.TAG|CMakeCache\.txt)$"  # a virtual environment, Cargo's `target`, or CMake
    r"|((?:.*/)?build)/(?:lib|lib\.[^/]+|bdist\.[^/]+|temp\.[^/]+)/"  # setuptools
    r"|((?:.*/)?dist)/[^/]+\.(?:whl|tar\.gz)$"  # a built Python package
    r"|((?:.*/)?target)/(?:classes|test-classes|maven-status)/"  # Maven
)


def generated_folder(path: str) -> str | None:
    """Return the folder that this file shows to be generated, if any. That holds only for a folder that is new."""
    match = _FILE_IN_GENERATED_FOLDER.match(path)
    if not match:
        return None
    return next(folder for folder in match.groups() if folder)


def holds_dependencies(folder: Path) -> bool:
    """Tell whether a folder holds installed packages, as `node_modules` and a virtual environment do."""
    return folder.name in DEPENDENCY_FOLDERS or os.path.isfile(folder / "pyvenv.cfg")


def is_build_output(folder: Path) -> bool:
    """Tell whether an ignored folder is one that a build writes, and may first delete."""
    return bool(_OUTPUT_FOLDER.fullmatch(folder.name)) and not holds_dependencies(folder)


def is_cargo_output(repository: Path, path: str) -> bool:
    """Tell whether a path is the `target` of an outermost Cargo project, which is large and is never deleted.

    A project within another may be a test's data, and the test may delete its `target`.
    """
    folder = Path(path)
    projects = [parent for parent in folder.parents if os.path.isfile(repository / parent / "Cargo.toml")]
    return folder.name == "target" and projects == [folder.parent]


def is_generated(name: str) -> bool:
    """Tell whether the name of a file or folder matches one of `PATTERNS`."""
    return any(fnmatch(name, pattern.removesuffix("/")) for pattern in PATTERNS)
