"""Tools that MCP servers offer. Nothing here is imported unless a run is granted one."""
