"""A repository's full-text index, in SQLite, which all the runs on that repository share.

A file is stored under its path and its git blob, so an edit adds one file. A search sees only the selected versions.
The index holds words and line numbers. The code itself comes from git.
"""

import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from autodev.retrieval.chunks import chunks_of

VERSION = 1  # raise it when the tables, the chunks or the words change
_IDENTIFIER = re.compile(r"[^\W\d]\w{1,60}")
_WORD_IN_IDENTIFIER = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[^\W\dA-Z_]+\d*")
_FILES_PER_TRANSACTION = 200
_MAX_FILE_BYTES = 2**19
_MAX_MEAN_LINE_BYTES = 500  # a file with longer lines is taken to be minified
_LOCK_WAIT_SECONDS = 120
# `chunks.own` is the last part of `chunks.name`. `selected` holds the files that this connection's searches see.
_TABLES = """
CREATE TABLE IF NOT EXISTS files (id INTEGER PRIMARY KEY, path BLOB, blob TEXT, UNIQUE (path, blob));
CREATE TABLE IF NOT EXISTS chunks (id INTEGER PRIMARY KEY, file INTEGER, name TEXT, own TEXT, first INT, last INT);
CREATE INDEX IF NOT EXISTS chunks_by_own_name ON chunks (own);
CREATE INDEX IF NOT EXISTS chunks_by_file ON chunks (file);
CREATE TABLE IF NOT EXISTS vectors (chunk INTEGER PRIMARY KEY, vector BLOB);
CREATE VIRTUAL TABLE IF NOT EXISTS file_words USING fts5 (path, names, body, content='', tokenize='porter');
CREATE VIRTUAL TABLE IF NOT EXISTS chunk_words USING fts5 (path, name, body, content='', tokenize='porter');
CREATE TEMP TABLE selected (id INTEGER PRIMARY KEY);
"""


def identifiers(text: str) -> list[str]:
    """Return the words of a text that could be names in code."""
    return _IDENTIFIER.findall(text)


def search_words(text: str) -> str:
    """Rewrite code or prose so that they can match. Both `get_user` and `getUser` give "getuser get user"."""
    return " ".join(map(_expand_identifier, identifiers(text)))


def is_compound(identifier: str) -> bool:
    """Whether an identifier joins several words, which shows that it is a name in code and not a word of prose."""
    return " " in _expand_identifier(identifier)


@lru_cache(maxsize=2**16)
def _expand_identifier(identifier: str) -> str:
    words = [word.lower() for word in _WORD_IN_IDENTIFIER.findall(identifier)]
    if len(words) > 1:
        words.insert(0, "".join(words))
    return " ".join(words)


class IndexedChunk(NamedTuple):
    """A chunk of a file, as the index stores it."""

    id: int
    path: str
    name: str
    first: int
    last: int


class Index:
    """A connection to the index. Call `select` before searching.

    In the queries, `+column IN selected` keeps SQLite from starting with that table, which would be far slower.
    """

    def __init__(self, path: Path | str) -> None:
        self._db = sqlite3.connect(path, timeout=_LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        self._db.executescript(f"PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; {_TABLES}")
        self._paths_by_id: dict[int, str] = {}

    def close(self) -> None:
        self._db.close()

    def count_file_versions(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM files").fetchone()[0])

    def select(self, blobs: Mapping[str, str], read: Callable[[Sequence[str]], Iterable[bytes]]) -> None:
        """Make these the files that searches see. `read` gives the contents of the paths that are not indexed yet."""
        ids = self._file_ids()
        missing = [path for path, blob in blobs.items() if (path, blob) not in ids]
        for start in range(0, len(missing), _FILES_PER_TRANSACTION):
            paths = missing[start : start + _FILES_PER_TRANSACTION]
            with self._transaction("IMMEDIATE"):
                for path, source in zip(paths, read(paths), strict=True):
                    self._add_file(path, blobs[path], source)
        if missing:
            ids = self._file_ids()
        self._paths_by_id = {ids[path, blob]: path for path, blob in blobs.items()}
        with self._transaction("DEFERRED"):
            self._db.execute("DELETE FROM selected")
            self._db.executemany("INSERT INTO selected VALUES (?)", [(file_id,) for file_id in self._paths_by_id])

    def count_chunks_with(self, word: str, limit: int) -> int:
        """Count the chunks that hold a word, up to `limit`."""
        query = "SELECT count(*) FROM (SELECT 1 FROM chunk_words WHERE chunk_words MATCH ? LIMIT ?)"
        return int(self._db.execute(query, (_match_any([word]), limit)).fetchone()[0])

    def search_files(self, terms: Sequence[str], limit: int) -> dict[str, float]:
        """Return the files that best match any of the terms, with their BM25 scores."""
        query = """SELECT rowid, -bm25(file_words, 4, 2, 1) AS score FROM file_words
            WHERE file_words MATCH ? AND +rowid IN selected ORDER BY score DESC LIMIT ?"""
        rows = self._db.execute(query, (_match_any(terms), limit))
        return {self._paths_by_id[file_id]: score for file_id, score in rows}

    def search_chunks(self, terms: Sequence[str], limit: int) -> dict[IndexedChunk, float]:
        """Return the chunks that best match any of the terms, with their BM25 scores."""
        query = """SELECT chunks.*, -bm25(chunk_words, 2, 4, 1) AS score FROM chunk_words
            CROSS JOIN chunks ON chunks.id = chunk_words.rowid
            WHERE chunk_words MATCH ? AND +file IN selected ORDER BY score DESC LIMIT ?"""
        return {self._chunk(row[:-1]): row[-1] for row in self._db.execute(query, (_match_any(terms), limit))}

    def definitions_of(self, name: str, limit: int) -> list[IndexedChunk]:
        """Return the chunks that define a name. `total` finds `Cart.total` too."""
        query = "SELECT * FROM chunks WHERE own = ? AND +file IN selected LIMIT ?"
        return [self._chunk(row) for row in self._db.execute(query, (name, limit))]

    def all_chunks(self, limit: int) -> list[IndexedChunk]:
        query = "SELECT * FROM chunks WHERE file IN selected LIMIT ?"
        return [self._chunk(row) for row in self._db.execute(query, (limit,))]

    def vector(self, chunk: IndexedChunk) -> bytes | None:
        """Return a chunk's embedding, if it has been saved."""
        row = self._db.execute("SELECT vector FROM vectors WHERE chunk = ?", (chunk.id,)).fetchone()
        return row[0] if row else None

    def save_vector(self, chunk: IndexedChunk, vector: bytes) -> None:
        self._db.execute("INSERT OR IGNORE INTO vectors VALUES (?, ?)", (chunk.id, vector))

    def _chunk(self, row: tuple[int, int, str, str, int, int]) -> IndexedChunk:
        chunk_id, file_id, name, _, first, last = row
        return IndexedChunk(chunk_id, self._paths_by_id[file_id], name, first, last)

    def _file_ids(self) -> dict[tuple[str, str], int]:
        rows = self._db.execute("SELECT path, blob, id FROM files")
        return {(path.decode(errors="surrogateescape"), blob): file_id for path, blob, file_id in rows}

    def _add_file(self, path: str, blob: str, source: bytes) -> None:
        key = (path.encode(errors="surrogateescape"), blob)
        inserted = self._db.execute("INSERT OR IGNORE INTO files (path, blob) VALUES (?, ?)", key)
        if not inserted.rowcount or not _is_worth_indexing(source):  # another run may have just added it
            return
        file_id = inserted.lastrowid
        path_words = search_words(path.rpartition(".")[0])
        lines = source.decode(errors="replace").split("\n")
        words_by_name = {}
        bodies = []
        for name, first, last in chunks_of(path, source):
            body = search_words("\n".join(lines[first - 1 : last]))
            if not body:
                continue
            short_name = name.rpartition(".")[2]
            row = (file_id, name, short_name, first, last)
            chunk_id = self._db.execute("INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
            self._db.execute(
                "INSERT INTO chunk_words (rowid, path, name, body) VALUES (?, ?, ?, ?)",
                (chunk_id, path_words, search_words(name), body),
            )
            words_by_name[name] = search_words(short_name)
            bodies.append(body)
        self._db.execute(
            "INSERT INTO file_words (rowid, path, names, body) VALUES (?, ?, ?, ?)",
            (file_id, path_words, " ".join(words_by_name.values()), " ".join(bodies)),
        )

    @contextmanager
    def _transaction(self, kind: str) -> Iterator[None]:
        self._db.execute(f"BEGIN {kind}")
        with self._db:
            yield


def _is_worth_indexing(source: bytes) -> bool:
    """Whether a file is neither huge, nor minified, nor binary."""
    is_minified = len(source) > _MAX_MEAN_LINE_BYTES * (source.count(b"\n") + 1)
    return len(source) <= _MAX_FILE_BYTES and not is_minified and b"\0" not in source


def _match_any(terms: Sequence[str]) -> str:
    """Return a full-text query for any of these plain words. The quotes keep a word such as NEAR from being syntax."""
    return " OR ".join(f'"{term}"' for term in terms) or '""'
