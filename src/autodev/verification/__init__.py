"""Running the checks on a patch, and deciding the verdict."""
