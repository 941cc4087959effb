"""The two experiments of the AutoDev paper: writing functions, and writing tests for them."""
