"""The stored runs: their folders, their logs, and what can be read from them."""
