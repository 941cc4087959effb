"""Ranks code for a query. Several weak signals are added up for each file, and each file offers its best chunk.

The weights were tuned on half of a set of Django's bug reports. docs/performance.md has the result on the other half.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import islice, pairwise
from typing import TypeVar

from autodev.retrieval.index import Index, IndexedChunk, identifiers, is_compound, search_words

T = TypeVar("T")
ChunkScores = dict[IndexedChunk, float]
Similarity = Callable[[Sequence[IndexedChunk]], ChunkScores]  # scores chunks by how near they are in meaning

# The best match of words, in a file or in a chunk, scores 1. These are relative to that.
_WEIGHT_OF_DEFINING_A_NAME = 0.25
_WEIGHT_OF_BEING_MENTIONED = 0.5
_FACTOR_FOR_TESTS = 0.5

_MAX_QUERY_WORDS = 300
_MAX_TERMS = 80
_MIN_TERMS = 15  # this many terms are kept even if they are common
_COMMON_WORD_CHUNKS = 2000  # a word is common if this many chunks hold it
_MAX_CANDIDATES = 100
_MAX_FILES_DEFINING_A_NAME = 12
_MAX_PARTS_OF_A_MENTION = 12
_MAX_CHUNKS_TO_EMBED_ALL = 150
_FILES_TO_EMBED = 12
_CHUNKS_TO_EMBED_PER_FILE = 3
# These words are rare in code, so they would count for too much.
_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be been but by can could do does for from has have here how i if in into is it "
        "its like me my no not of on or so should that the their then there these they this to was we what when where "
        "which why will with would you your",
    )
)
# This pattern was tuned with the weights. It differs from the one for verdicts, which must err towards "test".
_TEST_OR_VENDORED = re.compile(
    r"(^|/)(tests?|spec|__tests__|vendor|third_party)/|(^|/)test_|[_.](test|spec)\.|Tests?\.\w+$"
)


def rank(index: Index, paths: Collection[str], query: str, similarity: Similarity | None) -> list[IndexedChunk]:
    """Return the best chunk of each file, best file first, followed by the other chunks."""
    title = query.strip().partition("\n")[0]
    terms = _search_terms(index, query)
    by_words = _normalize(index.search_chunks(terms, 3 * _MAX_CANDIDATES))
    by_title = by_words
    if title != query.strip():
        by_title = _normalize(index.search_chunks(_search_terms(index, title), _MAX_CANDIDATES))
    by_definition = _score_definitions(index, query)

    chunk_scores = _add(by_words, by_title, by_definition)
    file_scores = _add(
        _best_per_file(by_words),
        _best_per_file(by_title),
        _best_per_file(by_definition),
        _normalize(index.search_files(terms, _MAX_CANDIDATES)),
        dict.fromkeys(_mentioned_files(paths, query), _WEIGHT_OF_BEING_MENTIONED),
    )
    if not re.search(r"\btests?\b|\btest_", title, re.IGNORECASE):
        for path in file_scores:
            if _TEST_OR_VENDORED.search(path):
                file_scores[path] *= _FACTOR_FOR_TESTS
    if similarity:
        by_meaning = _normalize(similarity(_chunks_to_embed(index, file_scores, chunk_scores)))
        chunk_scores = _add(chunk_scores, by_meaning)
        file_scores = _add(file_scores, _best_per_file(by_meaning))

    chunks = _best_first(chunk_scores)
    best_chunk = {chunk.path: chunk for chunk in reversed(chunks)}
    leading = [best_chunk[path] for path in _best_first(file_scores) if path in best_chunk]
    return list(dict.fromkeys(leading + chunks))


def _search_terms(index: Index, text: str) -> list[str]:
    """Return the text's words that are rarest in the code. Common words say little, and take most of the time."""
    words = dict.fromkeys(word for word in search_words(text).split() if word not in _STOP_WORDS)
    counts = {word: index.count_chunks_with(word, _COMMON_WORD_CHUNKS) for word in islice(words, _MAX_QUERY_WORDS)}
    rarest = sorted((word for word in counts if counts[word]), key=lambda word: counts[word])[:_MAX_TERMS]
    return rarest[:_MIN_TERMS] + [word for word in rarest[_MIN_TERMS:] if counts[word] < _COMMON_WORD_CHUNKS]


def _score_definitions(index: Index, query: str) -> ChunkScores:
    """Score the chunks that define a name in the query. A name that many files define counts for less."""
    written_as_code = {query.strip(), *re.findall(r"(?<=[.`])\w+|\b\w+(?=[(`])", query)}
    scores: ChunkScores = {}
    for name in islice(dict.fromkeys(identifiers(query)), _MAX_QUERY_WORDS):
        if is_compound(name) or name in written_as_code:
            chunks = index.definitions_of(name, 10 * _MAX_FILES_DEFINING_A_NAME)
            file_count = len({chunk.path for chunk in chunks})
            if 0 < file_count <= _MAX_FILES_DEFINING_A_NAME:
                scores |= dict.fromkeys(chunks, _WEIGHT_OF_DEFINING_A_NAME / file_count)
    return scores


def _mentioned_files(paths: Collection[str], query: str) -> list[str]:
    """Return the files whose folder and name stand in the query, as in `shop/cart.py` or `shop.cart.total`."""
    mentioned_pairs: set[tuple[str, ...]] = set()
    for mention in re.findall(r"\w+(?:[./\\]\w+)+", query):
        mentioned_pairs.update(pairwise(re.split(r"[./\\]", mention)[-_MAX_PARTS_OF_A_MENTION:]))
    return [path for path in paths if tuple(path.rpartition(".")[0].split("/")[-2:]) in mentioned_pairs]


def _chunks_to_embed(index: Index, file_scores: Mapping[str, float], chunk_scores: ChunkScores) -> list[IndexedChunk]:
    """Return the best chunks of the leading files. In a small repository, return all, even those that share no word."""
    everything = index.all_chunks(_MAX_CHUNKS_TO_EMBED_ALL + 1)
    if len(everything) <= _MAX_CHUNKS_TO_EMBED_ALL:
        return everything
    ranked = _best_first(chunk_scores)
    chosen = []
    for path in _best_first(file_scores)[:_FILES_TO_EMBED]:
        chosen += [chunk for chunk in ranked if chunk.path == path][:_CHUNKS_TO_EMBED_PER_FILE]
    return chosen


def _normalize(scores: Mapping[T, float]) -> dict[T, float]:
    """Scale the scores so that the best is 1, and drop those that are not positive."""
    best = max(scores.values(), default=0)
    return {key: score / best for key, score in scores.items() if score > 0}


def _add(*signals: Mapping[T, float]) -> dict[T, float]:
    total: dict[T, float] = defaultdict(float)
    for scores in signals:
        for key, score in scores.items():
            total[key] += score
    return total


def _best_per_file(scores: ChunkScores) -> dict[str, float]:
    return {chunk.path: scores[chunk] for chunk in reversed(_best_first(scores))}


def _best_first(scores: Mapping[T, float]) -> list[T]:
    return sorted(scores, key=lambda key: -scores[key])
