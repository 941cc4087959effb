"""Finds what a Python file imports, and the names under which others import it. Nothing is parsed or run."""

import posixpath
import re
from collections.abc import Collection, Iterator

_IMPORT = re.compile(r"\n[ \t]*(?:from +(\.*)([\w.]*) +import +(\([^()]*\)|.*)|import +(.*))")
_NAME = re.compile(r"[\w.]+")


def module_names(path: str, paths: Collection[str]) -> list[str]:
    """Return the dotted names of a file: from the repository's root, from its outermost package, and from `src`."""
    module = path.removesuffix(".py").removesuffix(".pyi").removesuffix("/__init__")
    root = posixpath.dirname(path)
    while root and f"{root}/__init__.py" in paths:
        root = posixpath.dirname(root)
    names = {module, module.removeprefix(f"{root}/"), f"/{module}".rpartition("/src/")[2].lstrip("/")}
    return [name.replace("/", ".") for name in names]


def imported_names(path: str, text: str) -> Iterator[str]:
    """Yield each module that a file may import. `from a import b` gives both `a` and `a.b`."""
    folders = path.split("/")[:-1]
    for dots, module, members, plain in _IMPORT.findall(f"\n{text}"):
        if plain:
            yield from _NAME.findall(plain)
            continue
        if dots:
            package = folders[: max(len(folders) - len(dots) + 1, 0)]
            module = ".".join([*package, module]).strip(".")
        yield module
        for member in _NAME.findall(members):
            yield f"{module}.{member}".lstrip(".")
