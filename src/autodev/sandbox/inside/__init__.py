"""Scripts that run inside a sandbox."""
