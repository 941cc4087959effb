"""Code search for the `retrieve` tool: finds the code that is most like a description or a snippet."""
