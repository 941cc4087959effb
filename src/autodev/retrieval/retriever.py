"""Searches the snapshots of a run. The code comes from the run's git directory, and never from the agent's copy."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from autodev.core.text import replace_surrogates
from autodev.retrieval.chunks import SEARCHED_SUFFIXES
from autodev.retrieval.index import VERSION, Index, IndexedChunk
from autodev.retrieval.ranking import ChunkScores, rank
from autodev.workspace.git.objects import Blob, SnapshotStore

if TYPE_CHECKING:
    from autodev.retrieval.embeddings import Embedder

_MAX_HITS = 6
_MAX_QUERY_LENGTH = 20_000
_MAX_EXTRA_FILE_VERSIONS = 2000
_EMBED_EXTRA_MODULES = ("onnxruntime", "tokenizers", "huggingface_hub")


class Hit(NamedTuple):
    """A piece of code that a search found."""

    path: str
    name: str
    first: int
    last: int
    text: str


class Retriever:
    """Searches code by its words, and also by its meaning if the `embed` extra is installed."""

    def __init__(self, trees: SnapshotStore, repository: Path, cache: Path, use_embeddings: bool = True) -> None:
        self.warnings: list[str] = []  # warnings for the user
        self._trees = trees
        self._index_file = cache / f"{hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]}-{VERSION}.sqlite"
        self._use_embeddings = use_embeddings
        self._index: Index | None = None
        self._selected_tree = ""
        self._blobs: dict[str, str] = {}

    def search(self, tree: str, query: str) -> list[Hit]:
        """Return the best matches in a snapshot. This blocks, and the first call also builds the index."""
        query = replace_surrogates(query[:_MAX_QUERY_LENGTH])
        try:
            return self._search(tree, query)
        except sqlite3.DatabaseError as error:
            self.warnings.append(f"The search index could not be used ({error}), so it is kept in memory.")
            self.close()
            self._delete_index_file()
            self._index = Index(":memory:")
            return self._search(tree, query)

    def close(self) -> None:
        if self._index:
            self._index.close()
        self._index = None
        self._selected_tree = ""

    def _search(self, tree: str, query: str) -> list[Hit]:
        index = self._index_for(tree)
        similarity = partial(self._similarities, index, self._embedder, query) if self._embedder else None
        return self._hits(rank(index, self._blobs, query, similarity)[:_MAX_HITS])

    def _index_for(self, tree: str) -> Index:
        if self._index and tree == self._selected_tree:
            return self._index
        self._blobs = {path: blob for path, blob in self._trees.blobs(tree).items() if path.endswith(SEARCHED_SUFFIXES)}
        self._index = self._index or self._open_index()
        self._index.select(self._blobs, self._read)
        self._selected_tree = tree
        return self._index

    def _open_index(self) -> Index:
        self._index_file.parent.mkdir(0o700, parents=True, exist_ok=True)
        index = Index(self._index_file)
        if index.count_file_versions() <= 2 * len(self._blobs) + _MAX_EXTRA_FILE_VERSIONS:
            return index
        # The index holds mostly old versions of files, which slow a search and skew its statistics.
        index.close()
        self._delete_index_file()
        return Index(self._index_file)

    def _delete_index_file(self) -> None:
        """Delete the index, with the journal files that SQLite keeps beside it."""
        for file in self._index_file.parent.glob(f"{self._index_file.name}*"):
            file.unlink(missing_ok=True)

    def _read(self, paths: Sequence[str]) -> list[bytes]:
        blobs = [Blob(0, self._blobs[path]) for path in paths]
        contents = self._trees.read(blobs)
        return [contents[blob] for blob in blobs]

    def _hits(self, chunks: Sequence[IndexedChunk]) -> list[Hit]:
        """Return each chunk with its text, without blank lines at either end."""
        hits = []
        for chunk, source in zip(chunks, self._read([chunk.path for chunk in chunks]), strict=True):
            lines = source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")
            text = "\n".join(lines[chunk.first - 1 : chunk.last]).rstrip()
            trimmed = text.lstrip("\n")
            first = chunk.first + len(text) - len(trimmed)
            hits.append(Hit(chunk.path, chunk.name, first, first + trimmed.count("\n"), trimmed))
        return hits

    def _similarities(
        self, index: Index, embedder: "Embedder", query: str, chunks: Sequence[IndexedChunk]
    ) -> ChunkScores:
        """Score each chunk by how near it is to the query in meaning. A chunk is embedded once, and then saved."""
        new = [chunk for chunk in chunks if not index.vector(chunk)]
        for chunk, hit in zip(new, self._hits(new), strict=True):
            index.save_vector(chunk, embedder.vector(replace_surrogates(f"{hit.path} {hit.name}\n{hit.text}")))
        query_vector = embedder.vector(query)
        return {chunk: embedder.similarity(query_vector, index.vector(chunk) or b"") for chunk in chunks}

    @cached_property
    def _embedder(self) -> "Embedder | None":
        if not self._use_embeddings or not all(find_spec(module) for module in _EMBED_EXTRA_MODULES):
            return None
        try:
            from autodev.retrieval.embeddings import Embedder

            return Embedder()
        except Exception as error:  # the hub and the runtime raise many kinds of error, and words still find code
            cause = str(error).partition("\n")[0][:200]
            self.warnings.append(f"retrieve goes by words alone, as its embedding model did not load: {cause}")
            return None
