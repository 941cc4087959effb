"""A run from start to finish, and the store that keeps it."""
