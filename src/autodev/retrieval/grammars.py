"""tree-sitter's parsers, each loaded when a file first needs it."""

import pkgutil
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_GRAMMARS = {
    "python:language": (".py", ".pyi"),
    "javascript:language": (".js", ".mjs", ".cjs", ".jsx"),
    "typescript:language_typescript": (".ts", ".mts", ".cts"),
    "typescript:language_tsx": (".tsx",),
    "rust:language": (".rs",),
    "go:language": (".go",),
    "java:language": (".java",),
    "c:language": (".c",),
    "cpp:language": (".h", ".cc", ".cpp", ".cxx", ".hpp"),
}
SUFFIXES = {suffix: grammar for grammar, suffixes in _GRAMMARS.items() for suffix in suffixes}
_MOST_ERRORS = 10


def parse(path: str, source: bytes) -> "Node | None":
    from tree_sitter import Parser

    grammar = SUFFIXES.get(PurePosixPath(path).suffix)
    return Parser(_language(grammar)).parse(source).root_node if grammar else None


def syntax_errors(path: str, source: str) -> list[str] | None:
    """None for a language that has no grammar here."""
    if not (root := parse(path, source.encode(errors="replace"))):
        return None
    errors: list[str] = []
    pending = [root]
    while pending and len(errors) < _MOST_ERRORS:
        node = pending.pop()
        faulty = [child for child in reversed(node.children) if child.has_error]
        if node.is_missing:
            errors.append(f"{path}:{node.start_point[0] + 1}: {node.type} is missing")
        elif node.has_error and not faulty:
            near = (node.text or b"").decode(errors="replace").partition("\n")[0][:80]
            errors.append(f"{path}:{node.start_point[0] + 1}: cannot parse {near}")
        pending += faulty
    return errors


@cache
def _language(grammar: str) -> "Language":
    from tree_sitter import Language

    return Language(pkgutil.resolve_name(f"tree_sitter_{grammar}")())
