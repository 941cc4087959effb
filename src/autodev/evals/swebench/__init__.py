"""SWE-bench, in its official images or built from recipes."""
