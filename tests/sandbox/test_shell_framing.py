"""Telling the shell's frames apart from the output around them."""

import re

from hypothesis import given
from hypothesis import strategies as st

from autodev.sandbox.shell import Frame, Framing


@given(st.binary() | st.text("\x1e\n a").map(str.encode), st.integers(1, 50))
def test_output_is_told_from_a_frame_however_the_pipe_splits_them(output, size):
    framing = Framing()
    token = re.search(r"036(\w+)", framing.script("end"))[1]
    stream = output + f"\x1e{token} end 3\n".encode()
    received = b""
    frame = None
    for start in range(0, len(stream), size):
        framing.feed(stream[start : start + size])
        chunk, frame = framing.take()
        received += chunk
    assert received == output
    assert frame == Frame("end", 3)
