"""Running git on the host, and reading and writing its objects."""
