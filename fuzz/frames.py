"""Fuzzes the splitting of the shell's stream into output and frames, with reads of any size."""

import re
from itertools import cycle

from autodev.sandbox.output import Output
from autodev.sandbox.shell import Frame, Framing

# @ stands for the shell's token.
WORDS = [b"\x1e@ begin 0\n", b"\x1e@ end 255\n", b"\x1e@ exit 1\n", b"\x1e@ end ", b"\x1e"]
SEEDS = [b"\x01\x07\x1e@ begin 0\nhi\x1e\n\x1e@ end 3\nlate", b"\x20\x40\x1e@ end 1234\n\x1e\x1e@ exit 137\n"]


def check(data: bytes) -> None:
    """Compare reading in pieces with splitting the whole stream. The first two bytes choose the pieces' sizes."""
    framing = Framing()
    token = re.search(r"036(\w+)", framing.script("end"))[1].encode()
    stream = data[2:].replace(b"@", token) + b"\x1e%b exit 0\n" % token
    parts = re.split(rb"\x1e%b (begin|end|exit) (\d{1,3})\n" % token, stream)
    frames = [Frame(kind.decode(), int(status)) for kind, status in zip(parts[1::3], parts[2::3], strict=True)]

    position = 0
    sizes = cycle([1 + size + len(stream) // 500 for size in data[:2]] or [1])
    for expected, expected_frame in zip(parts[::3], frames, strict=False):
        output = Output(kept=100)
        while True:
            chunk, frame = framing.take()
            output.add(chunk)
            if frame:
                break
            assert position < len(stream), "a frame was lost, so the shell would hang"
            size = next(sizes)
            framing.feed(stream[position : position + size])
            position += size
        assert frame == expected_frame
        assert output.size == len(expected)
        assert output.head == expected[:100]
        assert output.tail == expected[-len(output.tail) :]
