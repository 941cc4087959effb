"""Parsing Python that someone else wrote."""

import ast
import warnings


def parse_python(code: str | bytes) -> ast.Module | None:
    """Return the syntax tree, or None if this Python cannot parse the code. Its warnings are not shown."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
