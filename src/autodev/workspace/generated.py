"""What tools leave behind. Unless git already tracks it, it stays out of a patch, with or without a .gitignore."""

import os
import re
from fnmatch import fnmatch
from pathlib import Path

# Not worth copying either.
CACHES = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis")
DEPENDENCY_FOLDERS = (".venv", "node_modules", ".tox", ".nox")

PATTERNS = (
    *(f"{name}/" for name in CACHES),
    *DEPENDENCY_FOLDERS,
    *("*.py[co]", "*.egg-info/", ".eggs/", ".coverage", ".coverage.*", "htmlcov/", ".nyc_output/", ".gradle/"),
    *("*.o", "*.so", "*.class", "a.out", "*.tsbuildinfo", "nohup.out", ".DS_Store", "*.bak", "*.orig", "*.rej"),
)

# What marks a virtual environment, a cache (Cargo's `target` is one), or the output of CMake, setuptools or Maven.
_MARKED_FOLDER = re.compile(
    r"(.+)/(?:pyvenv\.cfg|CACHEDIR\.TAG|CMakeCache\.txt)$"
    r"|((?:.*/)?build)/(?:lib|lib\.[^/]+|bdist\.[^/]+|temp\.[^/]+)/"
    r"|((?:.*/)?dist)/[^/]+\.(?:whl|tar\.gz)$"
    r"|((?:.*/)?target)/(?:classes|test-classes|maven-status)/"
)


def generated_folder(path: str) -> str | None:
    """The folder that this file shows to be generated, provided that the folder is new."""
    match = _MARKED_FOLDER.match(path)
    return match and next(filter(None, match.groups()))


def holds_dependencies(folder: Path) -> bool:
    return folder.name in DEPENDENCY_FOLDERS or os.path.isfile(folder / "pyvenv.cfg")


def is_generated(name: str) -> bool:
    return any(fnmatch(name, pattern.removesuffix("/")) for pattern in PATTERNS)
