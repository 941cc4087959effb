"""Files that hold both source and tests or runner settings: taking one apart, and putting two versions together."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple

from autodev.retrieval.grammars import parse

if TYPE_CHECKING:
    from tree_sitter import Node
_SECTION = re.compile(rb"^(?=[ \t]*\[[^\n,=]*\][ \t\r]*(?:#.*)?$)", re.MULTILINE)
_SOURCE_SECTION = re.compile(
    rb"\s*\[ *(project|build-system|dependency-groups|package|workspace|features|patch|options|metadata"
    rb"|tool\.(uv|poetry)|[^\]\n]*dependencies)\b"
)
_RUNNER_KEYS = (
    "scripts",
    "config",
    "jest",
    "mocha",
    "vitest",
    "ava",
    "nyc",
    "c8",
    "babel",
    "eslintConfig",
    "workspaces",
)
_POM_DEPENDENCIES = re.compile(
    rb"(<(build|profiles|dependencyManagement)>.*?</\2>)|<dependencies>.*?</dependencies>", re.S
)
RUST_TEST = re.compile(rb"#\[\s*(cfg\(\s*(all\(\s*)?test\b|(\w+::)*(rs)?test\b)")


class FileSplitter(NamedTuple):
    divide: Callable[[bytes], tuple[Any, Any]]  # into source and tests; or raises `ValueError`
    join: Callable[[Any, Any], bytes]


def format_of(path: str) -> FileSplitter | None:
    name = PurePosixPath(path).name
    if name in ("pyproject.toml", "Cargo.toml", "setup.cfg"):
        return FileSplitter(_divide_sections, lambda source, tests: b"\n".join([*tests, *source, b""]))
    if name == "package.json":
        return FileSplitter(_divide_package, lambda source, tests: json.dumps(source | tests, indent=2).encode())
    if name == "pom.xml":
        return FileSplitter(_divide_pom, lambda source, tests: tests.replace(b"</project>", source + b"</project>"))
    return FileSplitter(_divide_rust, _join_rust) if name.endswith(".rs") else None


def _divide_sections(content: bytes) -> tuple[list[bytes], list[bytes]]:
    sections = [section.strip() for section in _SECTION.split(content.removeprefix(b"\xef\xbb\xbf")) if section.strip()]
    return [s for s in sections if _SOURCE_SECTION.match(s)], [s for s in sections if not _SOURCE_SECTION.match(s)]


def _divide_package(content: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    if not isinstance(package := json.loads(content or b"{}"), dict):
        raise ValueError("not an object")
    return package, {key: package.pop(key) for key in _RUNNER_KEYS if key in package}


def _divide_pom(content: bytes) -> tuple[bytes, bytes]:
    dependencies = b"".join(match[0] for match in _POM_DEPENDENCIES.finditer(content) if not match[1])
    return dependencies, _POM_DEPENDENCIES.sub(lambda match: match[1] or b"", content)


_Place = tuple[bytes, ...]  # the heads of the modules and impls around an item


def _divide_rust(content: bytes) -> tuple[bytes, list[tuple[_Place, bytes]]]:
    tests, spans = [], []
    for place, body in _bodies(content) if RUST_TEST.search(content) else ():
        for item, start, is_test in _items(body):
            if is_test:
                tests.append((place, content[start : item.end_byte]))
                spans.append((start, item.end_byte))
    kept, position = [], 0
    for start, end in sorted(spans):
        kept.append(content[position:start].rstrip())
        position = end
    source = b"".join([*kept, content[position:]]).rstrip()
    if any(RUST_TEST.match(line.lstrip()) for line in source.splitlines()):
        raise ValueError("a test is within a macro or a function")
    return source, tests


def _join_rust(source: bytes, tests: list[tuple[_Place, bytes]]) -> bytes:
    """A test whose module has gone is left out, and is then missed by its name."""
    ends = {place: body.end_byte - 1 if place else len(source) for place, body in _bodies(source)}
    placed = [(ends[place], number, text) for number, (place, text) in enumerate(tests) if place in ends]
    for end, _, text in sorted(placed, reverse=True):
        source = b"%b\n\n%b%b" % (source[:end], text, source[end:])
    return source + b"\n"


def _bodies(content: bytes) -> Iterator[tuple[_Place, "Node"]]:
    root = parse("lib.rs", content)
    pending: list[tuple[_Place, Node]] = [((), root)] if root else []
    while pending:
        yield (found := pending.pop())
        for item, _, is_test in _items(found[1]):
            if not is_test and item.type in ("mod_item", "impl_item") and (body := item.child_by_field_name("body")):
                head = b"".join(content[item.start_byte : body.start_byte].removeprefix(b"pub ").split())
                pending.append(((*found[0], head), body))


def _items(body: "Node") -> Iterator[tuple["Node", int, bool]]:
    """Each with where its attributes and comments start, and whether it is for tests alone."""
    before: list[Node] = []
    for node in body.named_children:
        if node.type == "attribute_item" or (
            node.type.endswith("comment") and (before or node.child_by_field_name("outer"))
        ):
            before.append(node)
        elif not node.type.endswith("comment"):
            yield node, (before or [node])[0].start_byte, any(RUST_TEST.match(part.text or b"") for part in before)
            before = []
