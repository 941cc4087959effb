"""A command's output, in bounded memory."""

KEPT_BYTES = 16 * 2**20
TAIL_BYTES = 64 * 2**10


class Output:
    def __init__(self, kept: int = KEPT_BYTES) -> None:
        self.head = bytearray()
        self.tail = b""
        self.size = 0
        self._kept = kept

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        self.head += chunk[: self._kept - len(self.head)]
        self.tail = (self.tail + chunk[-TAIL_BYTES:])[-TAIL_BYTES:]

    def excerpt(self, most: int, hint: str = "") -> str:
        """The text, without its middle if it has more than `most` bytes."""
        if self.size <= most:
            return self.head.decode(errors="replace")
        head, tail = self.head[: most // 2], self.tail[-(most // 2) :]
        # Cut at a line's end, unless the lines are so long that little would be left.
        if (end := head.rfind(b"\n")) > len(head) // 2:
            head = head[:end]
        if (start := tail.find(b"\n")) < len(tail) // 2:
            tail = tail[start + 1 :]
        gap = f"\n[... {self.size - len(head) - len(tail):,} bytes omitted.{hint and ' ' + hint} ...]\n"
        return head.decode(errors="replace") + gap + tail.decode(errors="replace")
