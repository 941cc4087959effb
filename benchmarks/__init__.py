"""Measurements. Run each from the root of the checkout, as `python -m benchmarks.NAME`."""

import sys
from pathlib import Path

# The mock model is the tests' own.
sys.path.append(str(Path(__file__).parent.parent / "tests"))
