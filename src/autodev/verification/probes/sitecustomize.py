"""Loads the probes into each Python that a check starts. Any version may read this file, so its syntax is plain."""

import os
import sys

_probes = os.path.dirname(__file__)
if sys.version_info >= (3, 6):  # noqa: UP036
    __import__("_autodev_imports")
if sys.version_info >= (3, 8) and os.path.exists(os.path.join(_probes, "coverage-request")):
    __import__("_autodev_lines")

# This file hides the environment's sitecustomize, which must still run.
sys.path[:] = [entry for entry in sys.path if entry != _probes]
_this_module = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _this_module
