"""Many tasks under one budget, on one machine or a cluster. `autodev batch` and `autodev eval` both use this."""
