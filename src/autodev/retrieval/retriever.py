"""Searching a run's snapshots. The code comes from the run's own git directory, and never from the copy."""

import hashlib
import os
import sqlite3
from collections.abc import Sequence
from functools import cached_property, partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from autodev.core.text import replace_surrogates
from autodev.retrieval.chunks import SUFFIXES
from autodev.retrieval.index import VERSION, Index, IndexedChunk
from autodev.retrieval.ranking import rank
from autodev.workspace.git.objects import Blob, SnapshotStore

if TYPE_CHECKING:
    from autodev.retrieval.embeddings import Embedder
_RESULTS = 6
_MOST_QUERY_CHARACTERS = 20_000
_SPARE_VERSIONS = 2000


class Hit(NamedTuple):
    path: str
    name: str
    first: int
    last: int
    text: str


class Retriever:
    def __init__(self, trees: SnapshotStore, repository: Path, cache: Path, embeds: bool = True) -> None:
        self.shortcomings: list[str] = []
        self._trees = trees
        self._file = cache / f"{hashlib.sha256(os.fsencode(repository)).hexdigest()[:16]}-{VERSION}.sqlite"
        self._embeds = embeds
        self._index: Index | None = None
        self._tree = ""
        self._blobs: dict[str, str] = {}

    def search(self, tree: str, query: str) -> list[Hit]:
        """This blocks, the first time for as long as indexing takes."""
        query = replace_surrogates(query[:_MOST_QUERY_CHARACTERS])
        try:
            return self._search(tree, query)
        except sqlite3.DatabaseError as error:
            self.shortcomings.append(f"The search index could not be used ({error}), so it is kept in memory.")
            self.close()
            self._remove_file()
            self._index = Index(":memory:")
            return self._search(tree, query)

    def close(self) -> None:
        if self._index:
            self._index.close()
        self._index, self._tree = None, ""

    def _search(self, tree: str, query: str) -> list[Hit]:
        if tree != self._tree:
            self._blobs = {path: blob for path, blob in self._trees.blobs(tree).items() if path.endswith(SUFFIXES)}
            self._index = self._index or self._open()
            self._index.select(self._blobs, self._read)
            self._tree = tree
        assert self._index
        likeness = partial(self._likeness, self._index, self._embedder, query) if self._embedder else None
        return self._hits(rank(self._index, self._blobs, query, likeness)[:_RESULTS])

    def _open(self) -> Index:
        self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
        if (index := Index(self._file)).versions <= 2 * len(self._blobs) + _SPARE_VERSIONS:
            return index
        # Mostly old versions, which slow a search and skew its statistics.
        index.close()
        self._remove_file()
        return Index(self._file)

    def _remove_file(self) -> None:
        for file in self._file.parent.glob(f"{self._file.name}*"):
            file.unlink(missing_ok=True)

    def _read(self, paths: Sequence[str]) -> list[bytes]:
        blobs = [Blob(0, self._blobs[path]) for path in paths]
        contents = self._trees.read(blobs)
        return [contents[blob] for blob in blobs]

    def _hits(self, chunks: Sequence[IndexedChunk]) -> list[Hit]:
        hits = []
        for chunk, source in zip(chunks, self._read([chunk.path for chunk in chunks]), strict=True):
            lines = source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").split("\n")
            text = "\n".join(lines[chunk.first - 1 : chunk.last]).rstrip()
            first = chunk.first + len(text) - len(text := text.lstrip("\n"))
            hits.append(Hit(chunk.path, chunk.name, first, first + text.count("\n"), text))
        return hits

    def _likeness(
        self, index: Index, embedder: "Embedder", query: str, chunks: Sequence[IndexedChunk]
    ) -> dict[IndexedChunk, float]:
        new = [chunk for chunk in chunks if not index.vector(chunk)]
        for chunk, hit in zip(new, self._hits(new), strict=True):
            index.keep_vector(chunk, embedder.vector(replace_surrogates(f"{hit.path} {hit.name}\n{hit.text}")))
        wanted = embedder.vector(query)
        return {chunk: embedder.likeness(wanted, index.vector(chunk) or b"") for chunk in chunks}

    @cached_property
    def _embedder(self) -> "Embedder | None":
        if not (self._embeds and all(map(find_spec, ("onnxruntime", "tokenizers", "huggingface_hub")))):
            return None
        try:
            from autodev.retrieval.embeddings import Embedder

            return Embedder()
        except Exception as error:  # the hub and the runtime each have their own kinds, and words still find code
            cause = str(error).partition("\n")[0][:200]
            self.shortcomings.append(f"retrieve goes by words alone, as its embedding model did not load: {cause}")
            return None
