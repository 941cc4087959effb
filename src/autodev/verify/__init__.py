"""Finding and running checks, and the verdict that follows from them."""
