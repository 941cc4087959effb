"""Runs the checks on a patch, and decides the verdict. Start reading at `verifier.py`, and then `verdict.py`."""
