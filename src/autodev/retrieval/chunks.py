"""Cutting a source file into its functions and classes, and what lies between them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from autodev.retrieval import grammars

if TYPE_CHECKING:
    from tree_sitter import Node

# These are cut by length alone.
_OTHER_SOURCE = (".rb", ".php", ".cs", ".kt", ".scala", ".swift", ".sh", ".lua", ".sql", ".vue", ".svelte", ".pyx")
SUFFIXES = (*grammars.SUFFIXES, *_OTHER_SOURCE)
_FUNCTIONS = {
    *("function_definition", "function_declaration", "generator_function_declaration", "function_item"),
    *("method_definition", "method_declaration", "constructor_declaration", "macro_definition"),
    *("struct_item", "enum_item", "type_spec", "type_alias_declaration", "type_definition"),
}
_CLASSES = {
    *("class_definition", "class_declaration", "abstract_class_declaration", "class_specifier", "struct_specifier"),
    *("interface_declaration", "enum_declaration", "record_declaration", "impl_item", "trait_item", "mod_item"),
}
# Definitions are looked for inside these, and nowhere else.
_WRAPPERS = {
    *("decorated_definition", "export_statement", "lexical_declaration", "variable_declaration", "type_declaration"),
    *("template_declaration", "namespace_definition", "linkage_specification", "declaration_list", "block"),
    *("if_statement", "else_clause", "try_statement", "preproc_if", "preproc_ifdef", "preproc_else"),
}
_PREAMBLE = ("comment", "decorator", "attribute_item")
_MOST_LINES, _MOST_DEPTH = 80, 20


class Chunk(NamedTuple):
    name: str  # such as Cart.total; empty for code outside any definition
    first: int
    last: int


def chunks_of(path: str, source: bytes) -> Iterator[Chunk]:
    """Each line is in one chunk. A class's own chunks hold what its methods do not."""
    owners = [""] * (source.count(b"\n") + 1)
    if root := grammars.parse(path, source):
        for name, first, last in _definitions(root, "", 0):
            owners[first : last + 1] = [name] * (last + 1 - first)
    start = 0
    for end in range(1, len(owners) + 1):
        if end == len(owners) or owners[end] != owners[start] or end - start == _MOST_LINES:
            yield Chunk(owners[start], start + 1, end)
            start = end


def _definitions(parent: "Node", outer: str, depth: int, top: int | None = None) -> Iterator[tuple[str, int, int]]:
    """Outer ones first, with rows from 0. A definition takes in the comments and decorators just above it."""
    bottom = -1
    for node in parent.named_children if depth < _MOST_DEPTH else ():
        first, last = node.start_point[0], node.end_point[0]
        top = first if top is None or first > bottom + 1 > 0 else top
        if node.type.endswith(_PREAMBLE):
            bottom = last
            continue
        value = node.child_by_field_name("value") if node.type == "variable_declarator" else None
        if node.type in _FUNCTIONS or node.type in _CLASSES or (value and "function" in value.type):
            yield (name := outer + _name(node)), top, last
            if node.type in _CLASSES and (body := node.child_by_field_name("body")):
                # Python's grammar leaves a comment on the first member outside the body.
                comment = (
                    (above := body.prev_named_sibling) and above.type == "comment" and above.start_point[0] > first
                )
                yield from _definitions(
                    body, f"{name}.", depth + 1, above.start_point[0] if above and comment else None
                )
        elif node.type in _WRAPPERS:
            yield from _definitions(node, outer, depth + 1, None if node.type in ("block", "declaration_list") else top)
        top, bottom = None, -1


def _name(node: "Node") -> str:
    while inner := node.child_by_field_name("name") or node.child_by_field_name("declarator"):
        node = inner
    named = node.child_by_field_name("type") or node  # Rust's impl has only that
    return (named.text or b"").decode(errors="replace").partition("\n")[0][:100]
