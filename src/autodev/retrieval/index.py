"""The words of code and of prose, in a form that lets the two meet.

A repository's full-text index, which all of its runs share.

A file is stored by its path and its content, so an edit adds one file, and a search sees only the versions that it
names. It holds words and line numbers; the code itself comes from git.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from autodev.retrieval.chunks import chunks_of

_IDENTIFIER = re.compile(r"[^\W\d]\w{1,60}")
_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W\dA-Z_]+\d*")
VERSION = 1  # of the tables, the chunks and the words
_FILES_AT_ONCE = 200
_MOST_FILE_BYTES = 2**19
_MINIFIED_LINE_BYTES = 500
_WAIT_SECONDS = 120
_TABLES = """
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path BLOB, blob TEXT, UNIQUE (path, blob));
CREATE TABLE IF NOT EXISTS chunks (id INTEGER PRIMARY KEY, file INTEGER, name TEXT, own TEXT, first INT, last INT);
CREATE INDEX IF NOT EXISTS chunks_by_own_name ON chunks (own);
CREATE INDEX IF NOT EXISTS chunks_by_file ON chunks (file);
CREATE TABLE IF NOT EXISTS vectors (chunk INTEGER PRIMARY KEY, vector BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS file_words USING fts5 (path, names, body, content='', tokenize='porter');
CREATE VIRTUAL TABLE IF NOT EXISTS chunk_words USING fts5 (path, name, body, content='', tokenize='porter');
CREATE TEMP TABLE wanted (id INTEGER PRIMARY KEY);
"""


def identifiers(text: str) -> list[str]:
    return _IDENTIFIER.findall(text)


def words(text: str) -> str:
    """get_user and getUser both give "getuser get user"."""
    return " ".join(map(_spelled_out, identifiers(text)))


def is_compound(identifier: str) -> bool:
    """So it is a name in the code, and no word of prose."""
    return " " in _spelled_out(identifier)


@lru_cache(maxsize=2**16)
def _spelled_out(identifier: str) -> str:
    parts = [part.lower() for part in _PART.findall(identifier)]
    return " ".join(["".join(parts), *parts] if len(parts) > 1 else parts)


class IndexedChunk(NamedTuple):
    id: int
    path: str
    name: str
    first: int
    last: int


class Index:
    def __init__(self, path: Path | str) -> None:
        self._db = sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_TABLES}")
        self._paths: dict[int, str] = {}

    def close(self) -> None:
        self._db.close()

    @property
    def versions(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM files").fetchone()[0])

    def select(self, blobs: Mapping[str, str], read: Callable[[Sequence[str]], Iterable[bytes]]) -> None:
        """Make these the files that searches see. `read` gives the contents of the paths that are not stored yet."""
        stored = self._ids()
        missing = [path for path, blob in blobs.items() if (path, blob) not in stored]
        for start in range(0, len(missing), _FILES_AT_ONCE):
            paths = missing[start : start + _FILES_AT_ONCE]
            with self._transaction("IMMEDIATE"):
                for path, source in zip(paths, read(paths), strict=True):
                    self._add(path, blobs[path], source)
        stored = self._ids() if missing else stored
        self._paths = {stored[path, blob]: path for path, blob in blobs.items()}
        with self._transaction("DEFERRED"):
            self._db.execute("DELETE FROM wanted")
            self._db.executemany("INSERT INTO wanted VALUES (?)", zip(self._paths))

    def frequency(self, word: str, most: int) -> int:
        """How many chunks hold it, counted up to `most`."""
        query = "SELECT count(*) FROM (SELECT 1 FROM chunk_words WHERE chunk_words MATCH ? LIMIT ?)"
        return int(self._db.execute(query, (_any_of([word]), most)).fetchone()[0])

    def files(self, terms: Sequence[str], most: int) -> dict[str, float]:
        query = """SELECT rowid, -bm25(file_words, 4, 2, 1) AS score FROM file_words
            WHERE file_words MATCH ? AND +rowid IN wanted ORDER BY score DESC LIMIT ?"""
        return {self._paths[file]: score for file, score in self._db.execute(query, (_any_of(terms), most))}

    def chunks(self, terms: Sequence[str], most: int) -> dict[IndexedChunk, float]:
        query = """SELECT chunks.*, -bm25(chunk_words, 2, 4, 1) AS score FROM chunk_words
            CROSS JOIN chunks ON chunks.id = chunk_words.rowid
            WHERE chunk_words MATCH ? AND +file IN wanted ORDER BY score DESC LIMIT ?"""
        return {self._stored(row): row[-1] for row in self._db.execute(query, (_any_of(terms), most))}

    def named(self, name: str, most: int) -> list[IndexedChunk]:
        query = "SELECT * FROM chunks WHERE own = ? AND +file IN wanted LIMIT ?"
        return list(map(self._stored, self._db.execute(query, (name, most))))

    def all_chunks(self, most: int) -> list[IndexedChunk]:
        return list(map(self._stored, self._db.execute("SELECT * FROM chunks WHERE file IN wanted LIMIT ?", (most,))))

    def vector(self, chunk: IndexedChunk) -> bytes | None:
        row = self._db.execute("SELECT vector FROM vectors WHERE chunk = ?", (chunk.id,)).fetchone()
        return row[0] if row else None

    def keep_vector(self, chunk: IndexedChunk, vector: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (chunk.id, vector))

    def _stored(self, row: tuple[int, int, str, str, int, int]) -> IndexedChunk:
        return IndexedChunk(row[0], self._paths[row[1]], row[2], row[4], row[5])

    def _ids(self) -> dict[tuple[str, str], int]:
        rows = self._db.execute("SELECT path, blob, id FROM files")
        return {(path.decode(errors="surrogateescape"), blob): number for path, blob, number in rows}

    def _add(self, path: str, blob: str, source: bytes) -> None:
        key = (path.encode(errors="surrogateescape"), blob)
        added = self._db.execute("INSERT OR IGNORE INTO files (path, blob) VALUES (?, ?)", key)
        is_minified = len(source) > _MINIFIED_LINE_BYTES * (source.count(b"\n") + 1)
        if not added.rowcount or len(source) > _MOST_FILE_BYTES or is_minified or b"\0" in source:
            return
        file, place, lines = (
            added.lastrowid,
            words(path.rpartition(".")[0]),
            source.decode(errors="replace").split("\n"),
        )
        names, bodies = {}, []
        for name, first, last in chunks_of(path, source):
            if body := words("\n".join(lines[first - 1 : last])):
                row = (file, name, name.rpartition(".")[2], first, last)
                chunk = self._db.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
                self._db.execute(
                    "INSERT INTO chunk_words (rowid, path, name, body) VALUES (?, ?, ?, ?)",
                    (chunk, place, words(name), body),
                )
                names[name] = words(row[2])
                bodies.append(body)
        self._db.execute(
            "INSERT INTO file_words (rowid, path, names, body) VALUES (?, ?, ?, ?)",
            (file, place, " ".join(names.values()), " ".join(bodies)),
        )

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        self._db.execute(f"BEGIN {kind}")
        with self._db:
            yield


def _any_of(terms: Sequence[str]) -> str:
    """Terms are plain words, so quotes keep any of them from being an operator."""
    return " OR ".join(f'"{term}"' for term in terms) or '""'
