"""Cuts a source file into chunks: its functions, its classes, and the code between them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from autodev.languages import syntax
from autodev.languages.general import OTHER_SOURCE_SUFFIXES
from autodev.languages.registry import PROJECT_TYPES

if TYPE_CHECKING:
    from tree_sitter import Node

SEARCHED_SUFFIXES = (*syntax.PARSERS_BY_SUFFIX, *OTHER_SOURCE_SUFFIXES)
# Grammars use the same names for the same things, so one set of each kind serves all languages.
_FUNCTIONS = {node_type for kind in PROJECT_TYPES for node_type in kind.grammar.functions}
_CLASSES = {node_type for kind in PROJECT_TYPES for node_type in kind.grammar.classes}
_CONTAINERS = {node_type for kind in PROJECT_TYPES for node_type in kind.grammar.containers}
_BLOCKS = ("block", "declaration_list")  # a comment above one of these is not about its first definition
_PREAMBLE_ENDINGS = ("comment", "decorator", "attribute_item")
_MAX_LINES = 80
_MAX_DEPTH = 20


class Chunk(NamedTuple):
    """Consecutive lines of a file, numbered from 1."""

    name: str  # such as `Cart.total`; empty for code outside any definition
    first: int
    last: int


def chunks_of(path: str, source: bytes) -> Iterator[Chunk]:
    """Yield chunks that hold each line exactly once. The chunks of a class hold the lines that its methods do not."""
    name_by_row = [""] * (source.count(b"\n") + 1)
    if root := syntax.parse(path, source):
        for name, first, last in _definitions(root, prefix="", depth=0):
            name_by_row[first - 1 : last] = [name] * (last + 1 - first)
    start = 0
    for end in range(1, len(name_by_row) + 1):
        if end == len(name_by_row) or name_by_row[end] != name_by_row[start] or end - start == _MAX_LINES:
            yield Chunk(name_by_row[start], start + 1, end)
            start = end


def _definitions(parent: "Node", prefix: str, depth: int, first_row: int | None = None) -> Iterator[Chunk]:
    """Yield the definitions in `parent`, each before those inside it. `first_row` is as for `_with_preambles`."""
    if depth >= _MAX_DEPTH:
        return
    for node, start_row in _with_preambles(parent, first_row):
        if _is_definition(node):
            name = prefix + _name(node)
            yield Chunk(name, start_row + 1, node.end_point[0] + 1)
            if node.type in _CLASSES and (body := node.child_by_field_name("body")):
                yield from _definitions(body, f"{name}.", depth + 1, _row_of_comment_above(body, node))
        elif node.type in _CONTAINERS:
            yield from _definitions(node, prefix, depth + 1, None if node.type in _BLOCKS else start_row)


def _with_preambles(parent: "Node", first_row: int | None) -> Iterator[tuple["Node", int]]:
    """Yield each child with the row, counted from 0, where the comments and decorators directly above it start.

    `first_row` is that row for the first child, if its preamble starts outside `parent`.
    """
    start_row = first_row
    preamble_end = None
    for node in parent.named_children:
        row = node.start_point[0]
        follows_blank_line = preamble_end is not None and row > preamble_end + 1
        if start_row is None or follows_blank_line:
            start_row = row
        if node.type.endswith(_PREAMBLE_ENDINGS):
            preamble_end = node.end_point[0]
        else:
            yield node, start_row
            start_row = None
            preamble_end = None


def _row_of_comment_above(body: "Node", class_node: "Node") -> int | None:
    """Find a comment on the first member of a class, which Python's grammar leaves outside the class's body."""
    above = body.prev_named_sibling
    if above and above.type == "comment" and above.start_point[0] > class_node.start_point[0]:
        return above.start_point[0]
    return None


def _is_definition(node: "Node") -> bool:
    if node.type == "variable_declarator":  # as in `const add = (a, b) => a + b`
        value = node.child_by_field_name("value")
        return value is not None and "function" in value.type
    return node.type in _FUNCTIONS or node.type in _CLASSES


def _name(node: "Node") -> str:
    while inner := node.child_by_field_name("name") or node.child_by_field_name("declarator"):
        node = inner
    named = node.child_by_field_name("type") or node  # Rust's `impl` has a type, and no name
    return (named.text or b"").decode(errors="replace").partition("\n")[0][:100]
