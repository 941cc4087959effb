"""Splits a file that mixes source with tests or runner settings, so that each part can be undone on its own."""

import codecs
import re
from collections.abc import Callable
from typing import Any, NamedTuple

_SECTION_START = re.compile(rb"^(?=[ \t]*\[[^\n,=]*\][ \t\r]*(?:#.*)?$)", re.MULTILINE)


class FileSplitter(NamedTuple):
    """Takes one kind of file apart, and puts together parts that may come from different versions of it."""

    split: Callable[[bytes], tuple[Any, Any]]  # returns the source and the tests, or raises `ValueError`
    join: Callable[[Any, Any], bytes]


def section_splitter(*source_sections: str) -> FileSplitter:
    """Return a splitter for a TOML or INI file. A section is source if its name starts with one of these patterns.

    It cuts the text at each `[section]`, and so serves both formats, and also a file with a syntax error.
    """
    source_heading = rf"\s*\[ *({'|'.join(source_sections)})\b".encode()

    def split(content: bytes) -> tuple[list[bytes], list[bytes]]:
        source = []
        settings = []
        for section in _SECTION_START.split(content.removeprefix(codecs.BOM_UTF8)):
            if re.match(source_heading, section):
                source.append(section.strip())
            elif section.strip():
                settings.append(section.strip())
        return source, settings

    def join(source: list[bytes], settings: list[bytes]) -> bytes:
        # The settings come first, because they hold any keys that stand before the first section.
        return b"\n".join([*settings, *source, b""])

    return FileSplitter(split, join)
