"""Turning a model's reply into commands."""
