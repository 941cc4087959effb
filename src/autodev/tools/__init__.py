"""The commands that agents can use, one module per family."""
