"""Reading the per-test results that test runners report."""
