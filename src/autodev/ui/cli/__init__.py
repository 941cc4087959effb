"""The commands and flags of the command line."""
