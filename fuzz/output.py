"""Fuzzes `organize` with anything that a command may print."""

from autodev.sandbox.output import Output, organize

_ERROR = "FAILED test_a.py::test_b"
WORDS = [b"\x1b[", b"\x1b]", b"\x07", b"\r", b"\r\n", b"FAILED ", b"error: ", b"50%|", b"a.c:3:5: ", "█".encode()]
SEEDS = [
    b"\x1b[1;32mStart\x1b[0m\n10%\r55%\rDone\n 40%|###  | 4/10\n" + b"warning\n" * 5,
    b"\x1b]0;title\x07src/a.c:3:5: error: expected ';'\nValueError: \xff\n" + b"ok\n\n" * 20,
    "".join(f"--- FAIL: Test{n} é\n" for n in range(40)).encode(),
]


def check(data: bytes) -> None:
    """Check that the result fits its limit, keeps the first error, and leaves a short printed file unchanged."""
    limit = (300, 1000, 16_000)[len(data) % 3]
    verbatim = len(data) % 2 == 1
    output = Output()
    output.add(f"{_ERROR}\n".encode() + data)
    text = organize(output, limit, "See the file.", verbatim=verbatim)
    assert len(text.encode()) <= limit + 200, "it would flood the history"
    assert _ERROR in text, "the first error was lost"
    if verbatim and len(data) < limit - 100 and data.isascii() and b"\x1b" not in data and b"\r" not in data:
        assert text.encode() == output.head, "a printed file was changed"
