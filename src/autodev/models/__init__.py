"""The `Model` protocol, the providers that implement it, and what is known of each model."""
