"""A run's private copies of the repository, their snapshots, and bringing the patch back to the user."""
