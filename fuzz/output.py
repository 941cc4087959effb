"""What a command prints, through the organizer."""

from autodev.sandbox.output import Output, organize

_ERROR = "FAILED test_a.py::test_b"
WORDS = [b"\x1b[", b"\x1b]", b"\x07", b"\r", b"\r\n", b"FAILED ", b"error: ", b"50%|", b"a.c:3:5: ", "█".encode()]
SEEDS = [
    b"\x1b[1;32mStart\x1b[0m\n10%\r55%\rDone\n 40%|###  | 4/10\n" + b"warning\n" * 5,
    b"\x1b]0;title\x07src/a.c:3:5: error: expected ';'\nValueError: \xff\n" + b"ok\n\n" * 20,
    "".join(f"--- FAIL: Test{n} é\n" for n in range(40)).encode(),
]


def check(data: bytes) -> None:
    most, verbatim = (300, 1000, 16_000)[len(data) % 3], bool(len(data) % 2)
    (output := Output()).add(f"{_ERROR}\n".encode() + data)
    text = organize(output, most, "See the file.", verbatim=verbatim)
    assert len(text.encode()) <= most + 200, "it would flood the history"
    assert _ERROR in text, "the first error was lost"
    if verbatim and len(data) < most - 100 and data.isascii() and not {*data} & {*b"\x1b\r"}:
        assert text.encode() == output.head, "a printed file was changed"
