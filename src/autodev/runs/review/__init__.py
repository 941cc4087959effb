"""Reviewing a branch: its checks before and after, and a read-only agent's findings."""
