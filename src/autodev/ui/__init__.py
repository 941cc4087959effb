"""The front ends: the command line, the chat in a terminal, the server for editors, and the web viewer."""
