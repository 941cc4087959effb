"""The format of each API: requests out, streamed events in."""
