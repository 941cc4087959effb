"""Running many tasks under one budget, on one machine or a cluster."""
