"""Exact semantic search in a collection, and its metrics as `trec_eval` defines them."""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.collection import Collection

DEPTH = 100  # No metric looks further down a ranking.
# Of a block of scores, which then takes 64 MB.
_QUERIES, _DOCUMENTS = 1024, 16384

Rankings = Mapping[str, Sequence[str]]  # For each query, the ids of documents, best first.


class Embedder(Protocol):
    settings: Settings

    def embed(self, texts: Sequence[str], *, prompt: str | None = None) -> np.ndarray: ...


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


def nearest(queries: np.ndarray, documents: np.ndarray, count: int, similarity: str) -> np.ndarray:
    """Returns the indices of each query's best documents. Of equals, the earlier comes first."""
    blocks = []
    for first in range(0, queries.shape[0], _QUERIES):
        block = queries[first : first + _QUERIES]
        best = np.zeros((block.shape[0], 0), np.float32)
        indices = best.astype(np.int64)
        for start in range(0, documents.shape[0], _DOCUMENTS):
            new = similarities(similarity, block, documents[start : start + _DOCUMENTS])
            numbers = np.broadcast_to(start + np.arange(new.shape[1]), new.shape)
            scores, indices = np.hstack([best, new]), np.hstack([indices, numbers])
            best, places = map(np.asarray, tf.math.top_k(scores, min(count, scores.shape[1])))
            indices = np.take_along_axis(indices, places, axis=1)
        blocks.append(indices)
    return np.concatenate(blocks)


class Search:
    """A collection's vectors: an embedder's or, with none, TF-IDF's."""

    def __init__(self, collection: Collection, embedder: Embedder | None = None) -> None:
        self._collection = collection
        self._ids = sorted(collection.documents, reverse=True)  # As trec_eval breaks ties.
        queries = list(collection.queries.values())
        # Equal texts share one vector, so they tie exactly.
        numbers: dict[str, int] = {}
        rows = [numbers.setdefault(collection.documents[x], len(numbers)) for x in self._ids]
        if embedder is None:
            words = TfidfVectorizer(sublinear_tf=True, dtype=np.float32, token_pattern=r"\w+|\S")
            documents, self._queries = words.fit_transform(numbers), words.transform(queries)
        else:
            self._queries = embedder.embed(queries, prompt="query")
            documents = embedder.embed(list(numbers), prompt="document")
        self._documents = documents if len(numbers) == len(rows) else documents[rows]
        self._similarity = embedder.settings.similarity if embedder else "cosine"

    def rankings(self, depth: int = DEPTH, width: int | None = None) -> Rankings:
        """`width` truncates the vectors. A query that is in the corpus is not its own result."""
        collection, rankings = self._collection, {}
        vectors = self._queries[:, :width], self._documents[:, :width]
        best = nearest(*vectors, depth + 1, self._similarity)
        for query, indices in zip(collection.queries, best, strict=True):
            skipped = query if collection.holds_itself(query) else None
            rankings[query] = [self._ids[i] for i in indices if self._ids[i] != skipped][:depth]
        return rankings

    def hard_negatives(self, count: int) -> Mapping[str, list[str]]:
        """Returns each query's best documents, but for those with the text of a relevant one."""
        collection, documents = self._collection, self._collection.documents
        negatives, known = {}, collection.answers()
        for query, ranking in self.rankings(count + DEPTH).items():
            distinct = {documents[x]: x for x in ranking}
            answers = known[collection.queries[query]]
            negatives[query] = [x for text, x in distinct.items() if text not in answers][:count]
        return negatives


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
