"""Joins and splits the names of tests, such as `tests/test_cart.py::TestCart::test_total[empty]`."""

import re

# pytest's `[1-2]`, Go's `/subtest`, and the ` #2` that tells apart tests with the same name.
_PARAMETERS = re.compile(r"\[.*\]$|(?<=::Test)(\w*)/.*| #\d+$")


def join_name(*parts: str) -> str:
    """Join the names of a test and of the groups around it, outermost first."""
    return "::".join(part for part in parts if part)


def split_name(name: str) -> tuple[str, str]:
    """Split a test's name into its file or class, and its short name."""
    parent, _, short_name = name.rpartition("::" if "::" in name else ".")
    return parent, short_name


def without_parameters(name: str) -> str:
    """Return a test's name without the part that tells its cases apart."""
    return _PARAMETERS.sub(r"\1", name)
