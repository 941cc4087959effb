"""Patches each test runner when it is imported. Most processes import none, and so pay nothing.

This file, and each probe that it loads, must run on Python 3.6.
"""

import os
import sys
from importlib.machinery import PathFinder

TYPE_CHECKING = False  # importing `typing` would slow the start of every Python
if TYPE_CHECKING:
    from typing import Any

# Each probe has a function `patch`, which is called with the module once that has been imported.
_PROBES_BY_MODULE = {
    "unittest.main": "_autodev_unittest",
    "_pytest.config": "_autodev_pytest",
    "sympy.testing.runtests": "_autodev_sympy",
    "sympy.utilities.runtests": "_autodev_sympy",
    "tox": "_autodev_tox",
    "nox": "_autodev_tox",
}


class _ProbeFinder:
    """An import hook that finds the probes, whose folder is not on `sys.path`, and applies them."""

    def find_spec(self, name: str, path: "Any" = None, target: object = None) -> "Any":
        if name.startswith("_autodev_"):
            return PathFinder.find_spec(name, [os.path.dirname(__file__)])
        if name not in _PROBES_BY_MODULE:
            return None
        spec: Any = PathFinder.find_spec(name, path)
        if not spec or not hasattr(spec.loader, "exec_module"):
            return None
        original_exec_module = spec.loader.exec_module

        def exec_module(module: "Any") -> None:
            original_exec_module(module)
            if module.__name__ == name:  # the loader of a zip file serves all of its modules
                __import__(_PROBES_BY_MODULE[name]).patch(module)

        spec.loader.exec_module = exec_module
        return spec


sys.meta_path.insert(0, _ProbeFinder())
