"""Loads the probes into each Python that a check starts. Any version reads this file, so its syntax is plain."""

import os
import sys

_here = os.path.dirname(__file__)
if sys.version_info >= (3, 8):  # noqa: UP036
    __import__("_autodev_unittest")
    if os.path.exists(os.path.join(_here, "watched")):
        __import__("_autodev_lines")

# The environment's own sitecustomize, which this one hides, still runs.
sys.path[:] = [entry for entry in sys.path if entry != _here]
_own = sys.modules.pop("sitecustomize")
try:
    __import__("sitecustomize")
except ImportError:
    sys.modules["sitecustomize"] = _own
