"""Parses a source file with the tree-sitter grammar of its language."""

from pathlib import PurePosixPath
from typing import TYPE_CHECKING

from autodev.languages.base import parse_with
from autodev.languages.registry import PROJECT_TYPES

if TYPE_CHECKING:
    from tree_sitter import Node

PARSERS_BY_SUFFIX = {suffix: parser for kind in PROJECT_TYPES for suffix, parser in kind.grammar.parsers.items()}
_MAX_ERRORS = 10


def parse(path: str, source: bytes) -> "Node | None":
    """Return the root of a file's syntax tree, or None if its language has no grammar."""
    parser = PARSERS_BY_SUFFIX.get(PurePosixPath(path).suffix)
    return parse_with(parser, source) if parser else None


def syntax_errors(path: str, source: str) -> list[str] | None:
    """Return a file's first syntax errors as `PATH:LINE: MESSAGE`, or None if its language has no grammar."""
    root = parse(path, source.encode(errors="replace"))
    if not root:
        return None
    errors: list[str] = []
    pending = [root]
    while pending and len(errors) < _MAX_ERRORS:
        node = pending.pop()
        line = node.start_point[0] + 1
        children_with_errors = [child for child in node.children if child.has_error]
        if node.is_missing:
            errors.append(f"{path}:{line}: {node.type} is missing")
        elif node.has_error and not children_with_errors:
            excerpt = (node.text or b"").decode(errors="replace").partition("\n")[0][:80]
            errors.append(f"{path}:{line}: cannot parse {excerpt}")
        pending += reversed(children_with_errors)
    return errors
