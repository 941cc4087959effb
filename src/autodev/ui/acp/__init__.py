"""The Agent Client Protocol server, for editors."""
