"""The private copy, its snapshots, the patch, and applying it."""
