"""Reviewing a branch: its verdict, then a model's findings."""
