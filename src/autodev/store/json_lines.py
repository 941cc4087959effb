"""Reading a file of JSON objects, one a line, that may have been cut off or damaged."""

import json
import os
from collections.abc import Iterator
from typing import Any, BinaryIO

_FIRST_READ_BYTES = 2**13


def parse_object(line: bytes) -> dict[str, Any] | None:
    """Return the JSON object on a line, or None if the line is not a whole one."""
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def lines_backwards(file: BinaryIO) -> Iterator[bytes]:
    """Yield a file's lines from the last, without their ends. The first is empty if the file ends with a line end."""
    end = file.seek(0, os.SEEK_END)
    partial = b""  # the start of this line has not been read yet
    while end:
        start = file.seek(max(end - max(_FIRST_READ_BYTES, len(partial)), 0))
        partial, *lines = (file.read(end - start) + partial).split(b"\n")
        yield from reversed(lines)
        end = start
    yield partial
