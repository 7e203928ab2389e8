"""Reorders a search's results with a cross-encoder, which reads a long document by passages."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol

from absl import logging

from keras_bert.checkpoints.settings import Settings
from keras_bert.data.collection import Collection
from keras_bert.errors import InputError
from keras_bert.evaluation.retrieval import DEPTH, Ranking, Search, Vectors, fuse
from keras_bert.io.progress import progress_bar
from keras_bert.lite.passages import Cutter
from keras_bert.lite.tokenizer import Tokenizer

Pair = tuple[str, str]  # The texts of a query and of a document.

_PAIRS_AT_ONCE = 2048
_PASSAGES_READ = 3  # Of one document, so that its length doesn't decide what a query costs.
_QUERY_TOKENS = 32  # The room for a query is a multiple of this, so that many share one cutting.
_RELEVANT = {"1", "label_1", "true", "yes", "relevant", "match", "entailment", "duplicate"}


class CrossEncoder(Protocol):
    settings: Settings
    source: str | None
    max_length: int

    @property
    def lite_tokenizer(self) -> Tokenizer: ...

    def predict(self, texts: list[str], text_pairs: list[str]) -> list[dict[str, Any]]: ...


def relevant_output(labels: Sequence[str]) -> int | None:
    """Of two outputs, returns the one that says that a pair goes together, if the names show it."""
    named = [index for index, label in enumerate(labels) if label.casefold() in _RELEVANT]
    return named[0] if len(labels) == 2 and len(named) == 1 else None


def best_passages(
    reranker: CrossEncoder, pairs: Iterable[Pair], vectors: Vectors | None, count: int
) -> dict[Pair, list[str]]:
    """Returns what the reranker is to read for each pair: the document, if that fits.

    A longer one is cut into passages that fit beside the query. A hybrid search among those picks
    `count` of them, or a search by keywords if there are no `vectors`.
    """
    tokenizer = reranker.lite_tokenizer
    whole = Cutter(tokenizer, tokenizer.room(reranker.max_length, 2))
    chosen = {pair: [pair[1]] for pair in pairs}
    sizes = {text: whole.tokens(text) for text in {text for pair in chosen for text in pair}}
    askers = defaultdict(list)
    for query, document in chosen:
        if sizes[query] + sizes[document] > whole.room:
            kept = min(_QUERY_TOKENS * math.ceil(sizes[query] / _QUERY_TOKENS), whole.room // 2)
            askers[document, whole.room - kept].append(query)
    for (document, room), queries in askers.items():
        passages = list(dict.fromkeys(Cutter(tokenizer, room).passages(document))) or [document]
        rankings: Iterable[Iterable[str]] = [passages] * len(queries)
        if len(passages) > count:
            rankings = _searched(queries, passages, vectors)
        for query, ranking in zip(queries, rankings, strict=True):
            chosen[query, document] = list(ranking)[:count]
    if cut := sum(map(len, askers.values())):
        logging.warning(
            "%d of %d pairs are too long for the reranker's %d tokens, so it reads their documents "
            "by the best passage.",
            *(cut, len(chosen), reranker.max_length),
        )
    return chosen


def _searched(queries: list[str], passages: list[str], vectors: Vectors | None) -> list[Ranking]:
    # Ids fall, so that the earlier passage wins a tie. None is a query's.
    documents = {f"passage {len(passages) - n:09}": text for n, text in enumerate(passages)}
    numbered = {str(n): query for n, query in enumerate(queries)}
    search = Search(Collection("", numbered, documents, {x: {} for x in numbered}, []), vectors)
    found = map(fuse, search.candidates(DEPTH), search.by_keywords())
    return [[documents[x] for x in hits] for hits in found]


class Reranker:
    """Reorders the first `depth` results of searches in one collection. No pair is scored twice."""

    def __init__(self, model: CrossEncoder, search: Search, depth: int) -> None:
        self._model, self._search, self.depth = model, search, depth
        self._scores: dict[Pair, float] = {}
        labels = model.settings.labels
        self._relevant = relevant_output(labels)
        if model.settings.pairs is False or len(labels) not in (1, 2):
            raise InputError(f"{model.source} doesn't give a pair one score. Name a cross-encoder.")
        if len(labels) == 2 and self._relevant is None:
            raise InputError(
                f"{model.source} has the labels {labels[0]!r} and {labels[1]!r}, which don't say "
                "which one means relevant. Call them 'relevant' and 'irrelevant' in its config."
            )

    def scores(self, found: Sequence[Iterable[str]]) -> list[dict[str, float]]:
        """Returns the score of each query's first documents, which is that of the best passage."""
        collection = self._search.collection
        tops = [
            {x: (query, collection.documents[x]) for x in list(hits)[: self.depth]}
            for query, hits in zip(collection.queries.values(), found, strict=True)
        ]
        new = (pair for top in tops for pair in top.values() if pair not in self._scores)
        read = best_passages(self._model, new, self._search.vectors, _PASSAGES_READ)
        pairs = [(query, text) for (query, _), texts in read.items() for text in texts]
        scores = iter(self._predict(pairs))
        self._scores |= {pair: max([next(scores) for _ in texts]) for pair, texts in read.items()}
        return [{x: self._scores[pair] for x, pair in top.items()} for top in tops]

    def rerank(self, found: Sequence[Iterable[str]]) -> list[Ranking]:
        """Ties keep their order, and so do the results after the first `depth`."""
        return [
            [*sorted(scores, key=scores.__getitem__, reverse=True), *list(hits)[self.depth :]]
            for hits, scores in zip(found, self.scores(found), strict=True)
        ]

    def _predict(self, pairs: Sequence[Pair]) -> list[float]:
        scores: list[float] = []
        with progress_bar("Reranking", len(pairs)) as advance:
            for start in range(0, len(pairs), _PAIRS_AT_ONCE):
                queries, texts = zip(*pairs[start : start + _PAIRS_AT_ONCE], strict=True)
                scores += map(self._score, self._model.predict(list(queries), list(texts)))
                advance(len(queries))
        return scores

    def _score(self, result: Mapping[str, Any]) -> float:
        """Two outputs give log odds, as a probability would round to 1 for all the best pairs."""
        if self._relevant is None:
            return result["score"]
        labels = self._model.settings.labels
        logs = [math.log(max(result["scores"][label], 1e-45)) for label in labels]
        return logs[self._relevant] - logs[1 - self._relevant]
