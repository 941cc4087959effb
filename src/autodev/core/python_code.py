"""Parsing Python that someone else wrote."""

import ast
import warnings


def parse_python(code: str | bytes) -> ast.Module | None:
    """None if this Python cannot read it. Its warnings are not the user's concern."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
