"""Exact search in a collection, and its metrics as `trec_eval` defines them."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf
from sklearn.metrics import pairwise

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.collection import Collection
from keras_bert.data.readers.texts import Example
from keras_bert.evaluation import intervals
from keras_bert.evaluation.keywords import KeywordIndex
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.lite.passages import Cutter, VectorType, quantized

DEPTH = 100  # No metric looks further down a ranking.
# Of a block of scores, which then takes 128 MB.
_QUERIES, _DOCUMENTS = 1024, 16384

Ranking = Sequence[str]  # The ids of documents, best first.
Hits = dict[str, float]  # The same, with their scores.


class Embedder(Protocol):
    settings: Settings
    max_length: int

    def embed(self, texts: Sequence[str], *, prompt: str | None = None) -> np.ndarray: ...

    def cutter(self, passage_length: int | None, prompt: str) -> Cutter: ...


def similarities(name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[m, width] and [n, width] -> [m, n], by one of sentence-transformers' measures."""
    if name == "dot":
        return first @ second.T
    if name == "cosine":
        return pairwise.cosine_similarity(first, second)
    return -pairwise.pairwise_distances(first, second, name)


def paired_similarities(name: str, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """[n, width] and [n, width] -> [n]"""
    if name == "dot":
        return np.sum(first * second, axis=-1)
    return (name == "cosine") - pairwise.paired_distances(first, second, metric=name)


def nearest(
    queries: np.ndarray,
    vectors: np.ndarray,
    count: int,
    similarity: str,
    sizes: Sequence[int] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the indices and scores of each query's best documents. Of equals, the earlier wins.

    `sizes` says how many of the vectors each document has, and it scores as its best one does.
    """
    starts = np.arange(len(vectors) + 1) if sizes is None else np.cumsum([0, *sizes])
    edges = np.unique(np.searchsorted(starts, [*range(0, len(vectors), _DOCUMENTS), len(vectors)]))
    blocks = []
    for block in np.split(queries, range(_QUERIES, len(queries), _QUERIES)):
        best = np.zeros((len(block), 0), np.float32)
        indices = best.astype(np.int64)
        for first, last in itertools.pairwise(edges):
            # In float32, a product's rounding depends on its place, so equal vectors wouldn't tie.
            documents = vectors[starts[first] : starts[last]].astype(float)
            new = similarities(similarity, block.astype(float), documents).astype(np.float32)
            if sizes is not None:
                new = np.maximum.reduceat(new, starts[first:last] - starts[first], axis=1)
            numbers = np.broadcast_to(np.arange(first, last), new.shape)
            scores, indices = np.hstack([best, new]), np.hstack([indices, numbers])
            best, places = map(np.asarray, tf.math.top_k(scores, min(count, scores.shape[1])))
            indices = np.take_along_axis(indices, places, axis=1)
        blocks.append((indices, best))
    return np.concatenate([x for x, _ in blocks]), np.concatenate([x for _, x in blocks])


def fuse(*searches: Hits) -> Hits:
    """Scales each search's first scores to run from 0 to 1, and adds them (Fox and Shaw 1994)."""
    totals: Counter[str] = Counter()
    for hits in (dict(itertools.islice(x.items(), DEPTH)) for x in searches if x):
        low, high = min(hits.values()), max(hits.values())
        totals.update({k: (x - low) / (high - low) if high > low else 1 for k, x in hits.items()})
    return dict(sorted(totals.items(), key=lambda hit: hit[::-1], reverse=True))  # Ties go by id.


class Vectors:
    """An embedder that embeds each text once. So equal texts also tie exactly."""

    def __init__(self, embedder: Embedder) -> None:
        self.embedder = embedder
        self._known: dict[str, dict[str, np.ndarray]] = {"query": {}, "document": {}}

    def of(self, texts: Sequence[str], prompt: str) -> np.ndarray:
        known = self._known[prompt]
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            known.update(zip(new, self.embedder.embed(new, prompt=prompt), strict=True))
        return np.array([known[text] for text in texts])


class Search:
    """The ways to search a collection. Each returns hits for every query, in their order.

    A query that is in the corpus is not its own result.
    """

    def __init__(self, collection: Collection, vectors: Vectors | None) -> None:
        self.collection, self.vectors = collection, vectors
        self._ids = sorted(collection.documents, reverse=True)  # As trec_eval breaks ties.
        self._texts = [collection.documents[x] for x in self._ids]

    @functools.cached_property
    def long_documents(self) -> int:
        """How many documents the embedder can't read in one pass."""
        if self.vectors is None:
            return 0
        embedder = self.vectors.embedder
        whole = embedder.cutter(embedder.max_length, "document")
        return sum(whole.tokens(text) > whole.room for text in self._texts)

    @functools.cached_property
    def _keywords(self) -> KeywordIndex:
        return KeywordIndex(self._texts)

    def by_keywords(self, depth: int = DEPTH, *, matches_only: bool = True) -> list[Hits]:
        def best(query: str) -> tuple[np.ndarray, np.ndarray]:
            scores = self._keywords.scores(query)
            count = np.count_nonzero(scores) if matches_only else len(scores)
            top = tf.math.top_k(scores, min(depth + 1, count))
            return top.indices.numpy(), top.values.numpy()

        return self._hits(map(best, self.collection.queries.values()), depth)

    def by_vectors(
        self, depth: int = DEPTH, *, width: int | None = None, vector_type: VectorType = "float32"
    ) -> list[Hits]:
        """Each document has one vector, which `width` truncates."""
        return self._nearest(self._texts, None, depth, width, vector_type)

    def by_passages(
        self, depth: int = DEPTH, *, width: int | None = None, vector_type: VectorType = "float32"
    ) -> list[Hits]:
        """A document scores as its best passage does. An empty one has none, and isn't found."""
        texts = list(itertools.chain.from_iterable(self._passages))
        sizes = list(map(len, self._passages))
        empty = {x for x, text in self.collection.documents.items() if not text.strip()}
        found = self._nearest(texts, sizes, depth + len(empty), width, vector_type)
        return [dict([x for x in hits.items() if x[0] not in empty][:depth]) for hits in found]

    def candidates(self, depth: int) -> list[Hits]:
        """Finds `depth` documents, however poor, by the embedder or else by keywords."""
        if self.vectors is None:
            return self.by_keywords(depth, matches_only=False)
        return self.by_passages(depth) if self.long_documents else self.by_vectors(depth)

    @functools.cached_property
    def _passages(self) -> list[list[str]]:
        assert self.vectors is not None
        cutter = self.vectors.embedder.cutter(None, "document")
        return [cutter.passages(text) or [text] for text in self._texts]

    def _nearest(
        self,
        texts: Sequence[str],
        sizes: Sequence[int] | None,
        depth: int,
        width: int | None = None,
        vector_type: VectorType = "float32",
    ) -> list[Hits]:
        assert self.vectors is not None
        queries = self.vectors.of(list(self.collection.queries.values()), "query")[:, :width]
        documents = self.vectors.of(texts, "document")[:, :width]
        similarity: str = self.vectors.embedder.settings.similarity
        if vector_type == "int8":
            queries, documents = (quantized(x, "int8").astype("f") for x in (queries, documents))
            similarity = "cosine"
        elif vector_type == "binary":  # The product of signs falls as the Hamming distance grows.
            queries, documents = (np.sign((x > 0) - np.float32(0.5)) for x in (queries, documents))
            similarity = "dot"
        best = nearest(queries, documents, depth + 1, similarity, sizes)
        return self._hits(zip(*best, strict=True), depth)

    def _hits(self, best: Iterable[tuple[np.ndarray, np.ndarray]], depth: int) -> list[Hits]:
        every = []
        for query, (indices, scores) in zip(self.collection.queries, best, strict=True):
            hits = dict(zip((self._ids[i] for i in indices.tolist()), scores.tolist(), strict=True))
            if self.collection.holds_itself(query):
                hits.pop(query, None)
            every.append(dict(itertools.islice(hits.items(), depth)))
        return every


def query_row(collection: Collection, query: str) -> Example:
    """A query's label is its most relevant document."""
    grades = collection.grades[query]
    best = collection.documents.get(max(grades, key=grades.__getitem__), "")
    return Example(collection.queries[query], None, best, query, 0)


def score_rankings(collection: Collection, found: Iterable[Iterable[str]]) -> EvaluationResults:
    """A query's answer is the first document that was found."""
    rankings = dict(zip(collection.queries, map(list, found), strict=True))
    each = [query_metrics(ranking, collection.grades[x]) for x, ranking in rankings.items()]
    scores = {name: np.array([one[name] for one in each]) for name in each[0]}
    return EvaluationResults(
        rows=[query_row(collection, query) for query in rankings],
        answers=[collection.documents[x[0]] if x else "" for x in rankings.values()],
        metrics={name: intervals.mean(values) for name, values in scores.items()},
        example_scores=scores["eval_ndcg_at_10"],
        label_issue_scores=np.zeros(len(rankings)),
    )


def query_metrics(ranking: Sequence[str], grades: Mapping[str, float]) -> dict[str, float]:
    """`grades` has the query's relevant documents, and no others."""
    gains = [grades.get(document, 0.0) for document in ranking[:DEPTH]]
    ideal = sorted(grades.values(), reverse=True)
    return {
        "eval_ndcg_at_10": _discounted(gains[:10]) / _discounted(ideal[:10]),
        "eval_mrr_at_10": next((1 / rank for rank, x in enumerate(gains[:10], 1) if x), 0.0),
        "eval_recall_at_100": int(np.count_nonzero(gains)) / len(grades),
    }


def _discounted(gains: Sequence[float]) -> float:
    return float(np.sum(gains / np.log2(np.arange(len(gains)) + 2)))
