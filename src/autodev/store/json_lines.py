"""Reading a file of JSON objects, one a line, that may have been cut off or damaged."""

import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

_FIRST_READ_BYTES = 2**13


def parse_object(line: bytes) -> dict[str, Any] | None:
    """None unless the line is a whole object."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    """Its lines without their ends, from the last. That one is empty if the file ends with a whole line."""
    end, partial = file.seek(0, os.SEEK_END), b""
    while end:
        start = file.seek(max(end - max(_FIRST_READ_BYTES, len(partial)), 0))
        partial, *lines = (file.read(end - start) + partial).split(b"\n")
        yield from reversed(lines)
        end = start
    yield partial
