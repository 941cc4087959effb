"""Asked for one function, a small model writes it as the whole file, without the imports and helpers that it needs."""

import ast
import warnings
from collections.abc import Iterator
from symtable import SymbolTable, symtable

from autodev.tools.text_edits import split_lines

_MOST_BYTES = 2**17


def keep_what_is_used(old: str, new: str) -> tuple[str, list[str]]:
    """`new` with those of the old imports and definitions that it uses and lacks, and their names."""
    if len(old) + len(new) > _MOST_BYTES:
        return new, []
    try:
        with warnings.catch_warnings(action="ignore"):
            return _keep(old, new)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return new, []


def _keep(old: str, new: str) -> tuple[str, list[str]]:
    old_lines, module = split_lines(old), ast.parse(new)
    if any("*" in _names_bound(node) for node in module.body):
        return new, []
    sources = {name: node for node in ast.parse(old).body for name in _names_bound(node)}
    head = max((node.end_lineno or 0 for node in module.body if _must_come_first(node, module)), default=0)
    new_lines, text, names = split_lines(new), new, set[str]()
    # What is kept may need more in its turn.
    while lacking := (_undefined(symtable(text, "", "exec")) & sources.keys()) - names:
        names |= lacking
        kept = sorted({sources[name] for name in names}, key=lambda node: node.lineno)
        parts = ["".join(old_lines[_first_line(node) - 1 : node.end_lineno]).rstrip() + "\n\n\n" for node in kept]
        text = "".join([*new_lines[:head], *parts, *new_lines[head:]])
    return text, sorted(names)


def _names_bound(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import | ast.ImportFrom):
        return [alias.asname or alias.name.partition(".")[0] for alias in node.names]
    return [node.name] if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else []


def _must_come_first(node: ast.stmt, module: ast.Module) -> bool:
    is_docstring = node is module.body[0] and ast.get_docstring(module) is not None
    return is_docstring or getattr(node, "module", "") == "__future__"


def _first_line(node: ast.stmt) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _undefined(top: SymbolTable) -> set[str]:
    symbols = [symbol for table in _tables(top) for symbol in table.get_symbols() if symbol.is_global()]
    defined = {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}
    return {symbol.get_name() for symbol in symbols if symbol.is_referenced()} - defined


def _tables(table: SymbolTable) -> Iterator[SymbolTable]:
    yield table
    for child in table.get_children():
        yield from _tables(child)
