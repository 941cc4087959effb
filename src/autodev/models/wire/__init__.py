"""The format of each API: how a request is encoded, and how the streamed events become a reply."""
