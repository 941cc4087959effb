"""Turning events and results into text."""
