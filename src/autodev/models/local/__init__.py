"""The embedded model, which llama.cpp serves from a child process."""
