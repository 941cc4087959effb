"""The `Model` protocol, and one adapter per API."""
