"""Merging a patch into the user's files, and undoing that."""
