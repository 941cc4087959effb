"""Which code a query is about. Several weak signs are added up for each file, and each file offers its best chunk.

The weights were tuned on half of a set of Django's bug reports; docs/performance.md has the other half's result.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice
from typing import TypeVar

from autodev.retrieval.index import Index, IndexedChunk, identifiers, is_compound, words

T = TypeVar("T")
Likeness = Callable[[Sequence[IndexedChunk]], dict[IndexedChunk, float]]

# The weights of the signs, where a match of words in a file or in its best chunk counts 1.
_NAMED, _MENTIONED, _IN_TESTS = 0.25, 0.5, 0.5
_MOST_WORDS, _MOST_TERMS, _FEW_TERMS = 300, 80, 15
_CANDIDATES = 100
_COMMON = 2000  # chunks that hold a word
_MOST_NAMESAKES = 12
_EMBEDDED_FILES, _EMBEDDED_WHOLE = 12, 150
# Rare in code, so they would count for much.
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be been but by can could do does for from has have here how i if in into is it "
        "its like me my no not of on or so should that the their then there these they this to was we what when where "
        "which why will with would you your",
    )
)
_TEST = re.compile(r"(^|/)(tests?|spec|__tests__|vendor|third_party)/|(^|/)test_|[_.](test|spec)\.|Tests?\.java$")


def rank(index: Index, paths: Collection[str], query: str, likeness: Likeness | None) -> list[IndexedChunk]:
    """The best chunk of each file, the best file first; then the other chunks."""
    title = query.strip().partition("\n")[0]
    terms = _terms(index, query)
    by_words = _scaled(index.chunks(terms, 3 * _CANDIDATES))
    by_title = by_words if title == query.strip() else _scaled(index.chunks(_terms(index, title), _CANDIDATES))
    signs = ((1, by_words), (1, by_title), (_NAMED, _definitions(index, query)))
    chunks = _added(*signs)
    files = _added(
        *((weight, _best_by_file(scores)) for weight, scores in signs),
        (1, _scaled(index.files(terms, _CANDIDATES))),
        (_MENTIONED, _mentioned(paths, query)),
    )
    if not re.search(r"\btests?\b|\btest_", title, re.IGNORECASE):
        files = {path: score * _IN_TESTS if _TEST.search(path) else score for path, score in files.items()}
    if likeness:
        alike = _scaled(likeness(_worth_embedding(index, files, chunks)))
        chunks = _added((1, chunks), (1, alike))
        files = _added((1, files), (1, _best_by_file(alike)))
    best = {chunk.path: chunk for chunk in reversed(_best_first(chunks))}
    leading = [best[path] for path in _best_first(files) if path in best]
    return list(dict.fromkeys([*leading, *_best_first(chunks)]))


def _terms(index: Index, text: str) -> list[str]:
    """The rarest words. Common ones say little, and take most of a search's time."""
    distinct = dict.fromkeys(word for word in words(text).split() if word not in _FILLER)
    frequency = {word: index.frequency(word, _COMMON) for word in islice(distinct, _MOST_WORDS)}
    rarest = sorted(filter(frequency.get, frequency), key=frequency.__getitem__)[:_MOST_TERMS]
    return [word for n, word in enumerate(rarest) if n < _FEW_TERMS or frequency[word] < _COMMON]


def _definitions(index: Index, query: str) -> dict[IndexedChunk, float]:
    """Of the names in the query. One that many files define says less."""
    found: dict[IndexedChunk, float] = {}
    as_code = {query.strip(), *re.findall(r"(?<=[.`])\w+|\b\w+(?=[(`])", query)}
    for name in islice(dict.fromkeys(identifiers(query)), _MOST_WORDS):
        if is_compound(name) or name in as_code:
            chunks = index.named(name, 10 * _MOST_NAMESAKES)
            if 0 < (namesakes := len({chunk.path for chunk in chunks})) <= _MOST_NAMESAKES:
                found |= dict.fromkeys(chunks, 1 / namesakes)
    return found


def _mentioned(paths: Collection[str], query: str) -> dict[str, float]:
    """As a path, or as a module's dotted name."""
    runs = set()
    for mention in re.findall(r"\w+(?:[./\\]\w+)+", query):
        parts = re.split(r"[./\\]", mention)[-12:]
        runs |= {"/".join(parts[a:b]) for a in range(len(parts)) for b in range(a + 2, len(parts) + 1)}
    stems = {path: path.rpartition(".")[0].split("/") for path in paths}
    return {path: 1 for path, parts in stems.items() if "/".join(parts[-3:]) in runs or "/".join(parts[-2:]) in runs}


def _worth_embedding(
    index: Index, files: Mapping[str, float], chunks: Mapping[IndexedChunk, float]
) -> list[IndexedChunk]:
    """All of a small repository, where a query may share no word with its answer. Else the leading files' best."""
    if len(everything := index.all_chunks(_EMBEDDED_WHOLE + 1)) <= _EMBEDDED_WHOLE:
        return everything
    ordered = _best_first(chunks)
    return [
        chunk
        for path in _best_first(files)[:_EMBEDDED_FILES]
        for chunk in islice((chunk for chunk in ordered if chunk.path == path), 3)
    ]


def _scaled(scores: Mapping[T, float]) -> dict[T, float]:
    top = max(scores.values(), default=0)
    return {key: score / top for key, score in scores.items() if score > 0}


def _added(*signs: tuple[float, Mapping[T, float]]) -> dict[T, float]:
    total: dict[T, float] = defaultdict(float)
    for weight, scores in signs:
        for key, score in scores.items():
            total[key] += weight * score
    return total


def _best_by_file(scores: Mapping[IndexedChunk, float]) -> dict[str, float]:
    return {chunk.path: scores[chunk] for chunk in reversed(_best_first(scores))}


def _best_first(scores: Mapping[T, float]) -> list[T]:
    return sorted(scores, key=lambda key: -scores[key])
