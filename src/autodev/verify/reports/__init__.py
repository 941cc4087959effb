"""What test runners report, read into one form."""
