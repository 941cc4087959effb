"""Finding code that is like a description or a snippet."""
