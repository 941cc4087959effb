"""Finding a file's content in another file, even if it was edited or put among other lines."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from autodev.workspace.git.client import as_lines
from autodev.workspace.git.objects import Blob, Change, SnapshotStore

# Files are compared by their lines. As in git's search for renames, a long line is cut into pieces.
_PIECE = re.compile(rb"[\w\x80-\xff][^\r\n]{0,63}")
_MIN_COPIED_BYTES = 8
_MIN_BYTES_AMONG_OTHER_LINES = 100  # a shorter passage in a long addition may be there by chance
_FILES_PER_READ = 200


class CopyFinder:
    """Finds the files from which changes take their added lines. Lines of the `public` files do not count."""

    def __init__(self, trees: SnapshotStore, public: Collection[Blob]) -> None:
        self._trees = trees
        self._public = public

    def find(self, sources: Mapping[str, Blob], changes: Collection[Change]) -> Iterator[tuple[str, str]]:
        """Yield the path of a source and that of a change, wherever the change adds half of the source or more."""
        added_sizes: dict[Change, int] = {}
        changes_by_piece: dict[bytes, list[Change]] = {}
        contents = self._trees.read({blob for change in changes for blob in (change.old, change.new) if blob})
        max_source_size = 0
        for change in changes:
            if not change.new:
                continue
            added = _pieces(contents[change.new])
            if change.old:
                added -= _pieces(contents[change.old])
            added_sizes[change] = _size(added)
            max_source_size = max(max_source_size, 2 * len(contents[change.new]))
            for piece in added:
                changes_by_piece.setdefault(piece, []).append(change)

        # A filter may cover many large files, so those that are too large to have been copied are not read.
        paths = {blob: path for path, blob in sources.items()}
        for blob, pieces in self._read_pieces(self._no_larger_than(max_source_size, paths)):
            shared = {piece for piece in pieces if piece in changes_by_piece}
            if 2 * _size(shared) < _size(pieces) or _size(shared) < _MIN_COPIED_BYTES:
                continue
            private_size = _size(pieces - self._public_pieces)
            copied_sizes: Counter[Change] = Counter()
            for piece in shared - self._public_pieces:
                for change in changes_by_piece[piece]:
                    copied_sizes[change] += len(piece)
            for change, size in copied_sizes.items():
                is_chance = size < _MIN_BYTES_AMONG_OTHER_LINES and 2 * size < added_sizes[change]
                if 2 * size >= private_size and size >= _MIN_COPIED_BYTES and not is_chance:
                    yield paths[blob], change.path

    @cached_property
    def _public_pieces(self) -> set[bytes]:
        """The lines that are no secret, such as a licence's. They are read only once a copy is suspected."""
        return {piece for _, pieces in self._read_pieces(list(self._public)) for piece in pieces}

    def _no_larger_than(self, limit: int, blobs: Collection[Blob]) -> list[Blob]:
        ids = as_lines(blob.id for blob in blobs)
        sizes = self._trees.git.line("cat-file", "--batch-check=%(objectsize)", stdin=ids).splitlines()
        return [blob for blob, size in zip(blobs, sizes, strict=True) if size.isdigit() and int(size) <= limit]

    def _read_pieces(self, blobs: list[Blob]) -> Iterator[tuple[Blob, set[bytes]]]:
        for start in range(0, len(blobs), _FILES_PER_READ):
            for blob, content in self._trees.read(blobs[start : start + _FILES_PER_READ]).items():
                yield blob, _pieces(content)


def _pieces(content: bytes) -> set[bytes]:
    return set(_PIECE.findall(content))


def _size(pieces: Collection[bytes]) -> int:
    return sum(map(len, pieces))
