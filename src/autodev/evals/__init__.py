"""`autodev eval`: public benchmarks, run as batches, and their reports."""
