"""Exact search in a collection, reranking, and the mining of hard negatives."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from sklearn.feature_extraction.text import TfidfVectorizer

from keras_bert.data.collection import Collection
from keras_bert.evaluation.retrieval import DEPTH, Rankings
from keras_bert.evaluation.similarity import similarities
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.progress import progress_bar

# Of a block of scores, which then takes 64 MB.
_QUERIES, _DOCUMENTS = 1024, 16384


def nearest(queries: Any, documents: Any, count: int, similarity: str) -> np.ndarray:
    """Returns the indices of each query's best documents. Of equals, the earlier comes first."""
    found = []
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
        found.append(indices)
    return np.concatenate(found)


class Search:
    """A collection's vectors: an embedder's, or with none, TF-IDF's."""

    def __init__(self, collection: Collection, embedder: Any = None) -> None:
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
        """`width` cuts the vectors. A query that is itself in the corpus is not its own answer."""
        collection, rankings = self._collection, {}
        vectors = self._queries[:, :width], self._documents[:, :width]
        found = nearest(*vectors, depth + 1, self._similarity)
        for (query, text), indices in zip(collection.queries.items(), found, strict=True):
            is_itself = collection.documents.get(query) == text
            skipped = query if is_itself and query not in collection.grades[query] else None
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


def reranked(
    reranker: Pipeline, collection: Collection, rankings: Rankings, depth: int
) -> Rankings:
    """Orders the first `depth` documents by the reranker's logits, which a sigmoid would tie."""
    pairs = [(query, x) for query, ranking in rankings.items() for x in ranking[:depth]]
    texts = reranker.to_tensors(
        [collection.queries[query] for query, _ in pairs],
        [collection.documents[document] for _, document in pairs],
    )
    logits = []
    with progress_bar("Reranking", len(pairs)) as advance:
        for chunk in reranker.run(texts):
            logits.append(chunk["_logits"][:, 0])
            advance(len(logits[-1]))
    scores = dict(zip(pairs, itertools.chain(*logits), strict=True))
    return {
        query: [*sorted(ranking[:depth], key=lambda x: -scores[query, x]), *ranking[depth:]]
        for query, ranking in rankings.items()
    }
