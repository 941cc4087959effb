"""Measures how often and how fast `retrieve` finds the files that a bug's fix changed, beside whole-file BM25.

python -m benchmarks.retrieval QUERIES --tree REPOSITORY [--half held_out|tuning] [--embed]
"""

import argparse
import json
import re
import resource
import sqlite3
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from autodev.retrieval.retriever import Retriever
from autodev.workspace.git.objects import Blob, SnapshotStore, create_git_directory
from autodev.workspace.git.repository import read_history

TOP = 5
LIBRARY = re.compile(r"django/(?!test/).*\.py")


def whole_file_bm25(trees: SnapshotStore, tree: str) -> Callable[[str], list[str]]:
    """Return the search to compare with: SQLite's BM25 over whole Python files."""
    database = sqlite3.connect(":memory:")
    database.execute("CREATE VIRTUAL TABLE files USING fts5 (path UNINDEXED, body)")
    blobs = {path: Blob(0, name) for path, name in trees.blobs(tree).items() if path.endswith(".py")}
    contents = trees.read(blobs.values())
    rows = ((path, contents[blob].decode(errors="replace")) for path, blob in blobs.items())
    database.executemany("INSERT INTO files VALUES (?, ?)", rows)

    def search(query: str) -> list[str]:
        words = " OR ".join(f'"{word}"' for word in set(re.findall("[a-z0-9]+", query.lower())))
        return [path for (path,) in database.execute("SELECT path FROM files(?) ORDER BY rank LIMIT ?", (words, TOP))]

    return search


def measure(name: str, search: Callable[[str], list[str]], queries: list[dict[str, Any]]) -> None:
    """Print how many queries have all their files among the top results, and how long a search takes."""
    found = 0
    seconds = []
    for query in queries:
        started = time.perf_counter()
        top_files = list(dict.fromkeys(search(query["query"])))[:TOP]
        seconds.append(time.perf_counter() - started)
        if set(query["files"]) <= set(top_files):
            found += 1
    speed = f"{median(seconds) * 1000:.0f} ms, at worst {max(seconds) * 1000:.0f}"
    print(f"  {name:18} recall@{TOP} {found / len(queries):.1%} ({found} of {len(queries)}); {speed}", flush=True)


def compare(trees: SnapshotStore, tree: str, queries: list[dict[str, Any]], use_embeddings: bool) -> None:
    """Print the time to open a new and a cached index, and then measure each kind of search."""

    def search(query: str) -> list[str]:
        return [hit.path for hit in retriever.search(tree, query)]

    with tempfile.TemporaryDirectory() as cache:
        for state in ("new", "cached"):
            retriever = Retriever(trees, trees.path, Path(cache), use_embeddings=False)
            started = time.perf_counter()
            search("first")
            megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(
                f"  {state} index: {time.perf_counter() - started:.2f} s; the process's peak so far {megabytes:.0f} MB"
            )
        measure("retrieve", search, queries)
        if use_embeddings:
            retriever = Retriever(trees, trees.path, Path(cache))
            measure("with embeddings", search, queries)
            assert not retriever.warnings, retriever.warnings
    measure("whole-file BM25", whole_file_bm25(trees, tree), queries)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("queries", type=Path, help="JSON lines with `query` and `files`")
    parser.add_argument("--tree", type=Path, required=True, help="a git repository of Django 3.2's source")
    parser.add_argument("--half", default="held_out", choices=("held_out", "tuning"))
    parser.add_argument("--embed", action="store_true")
    options = parser.parse_args()
    queries = [json.loads(line) for line in options.queries.read_text().splitlines()]
    queries = queries[1::2] if options.half == "held_out" else queries[::2]

    with tempfile.TemporaryDirectory() as scratch:
        history = read_history(options.tree.resolve())
        git_directory = Path(scratch, "trees")
        create_git_directory(git_directory, history, map(str, history.object_folders))
        trees = SnapshotStore(git_directory)
        print("The whole repository, with its tests:")
        compare(trees, history.head, queries, options.embed)
        print("Only django/, without django/test/:")
        others = (path for path in trees.files(history.head) if not LIBRARY.fullmatch(path))
        compare(trees, trees.edited(history.head, dict.fromkeys(others)), queries, options.embed)


if __name__ == "__main__":
    main()
