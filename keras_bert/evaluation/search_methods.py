"""Scores other ways to search beside an embedder's: keywords, passages, fusion, small vectors."""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from keras_bert.evaluation import intervals
from keras_bert.evaluation.figures import Figure
from keras_bert.evaluation.report.comparison import paired_test
from keras_bert.evaluation.reranking import Reranker
from keras_bert.evaluation.results import EvaluationResults
from keras_bert.evaluation.retrieval import DEPTH, Hits, Search, fuse, score_rankings
from keras_bert.lite.passages import VectorType

_BITS: dict[VectorType, int] = {"float32": 32, "int8": 8, "binary": 1}
_HYBRIDS = {"hybrid": "embedder", "hybrid_passages": "passages"}  # What each fuses with BM25.
_QUOTED_CHARACTERS = 300


class SearchMethods:
    """Computes nothing until a report or `to_dict` asks. `widths` are those that were trained."""

    def __init__(
        self, search: Search, widths: Sequence[int] = (), reranker: Reranker | None = None
    ) -> None:
        self._search, self._widths, self._reranker = search, widths, reranker
        self._depth = max(DEPTH, reranker.depth if reranker else 0)

    @functools.cached_property
    def of_embedder(self) -> list[Hits]:
        return self._search.by_vectors(self._depth)

    @functools.cached_property
    def results(self) -> dict[str, EvaluationResults]:
        """By method, the simplest to deploy first."""
        search = self._search
        found = {"bm25": search.by_keywords(self._depth), "embedder": self.of_embedder}
        if search.long_documents:
            found["passages"] = search.by_passages(self._depth)
        hybrids = {name: dense for name, dense in _HYBRIDS.items() if dense in found}
        found |= {k: list(map(fuse, found[x], found["bm25"])) for k, x in hybrids.items()}
        results = {name: score_rankings(search.collection, x) for name, x in found.items()}
        if self._reranker:  # It is the costly step, so it follows only the better hybrid.
            for name in ("embedder", max(hybrids, key=lambda name: results[name].main.value)):
                reranked = self._reranker.rerank(found[name])
                results[f"{name}_reranked"] = score_rankings(search.collection, reranked)
        return results

    def to_dict(self) -> dict[str, float]:
        """The embedder's own score, with any reranker, is the plain `eval_ndcg_at_10`."""
        others = (name for name in self.results if not name.startswith("embedder"))
        return {f"eval_ndcg_at_10_{name}": self.results[name].main.value for name in others}

    def figures(self) -> Figure:
        """Tests each method against the one that is being evaluated, and against the best."""
        search, results = self._search, self.results
        assert search.vectors is not None
        own = "embedder_reranked" if self._reranker else "embedder"
        best = max(results, key=lambda name: results[name].main.value)
        return {
            "documents": len(search.collection.documents),
            "long_documents": search.long_documents,
            "max_length": search.vectors.embedder.max_length,
            "rerank_depth": self._reranker and self._reranker.depth,
            "own": own,
            "best": best,
            "methods": {
                name: paired_test(results[own].main, x.main)
                | {"p_value_to_best": intervals.p_value(results[best].main, x.main)}
                | {"misses": _misses(x)}
                for name, x in results.items()
            },
            "vectors": self._vector_sizes("embedder", search.by_vectors),
            "passage_vectors": self._vector_sizes("passages", search.by_passages),
        }

    def _vector_sizes(self, method: str, find: Callable[..., list[Hits]]) -> list[Figure]:
        if method not in self.results:
            return []
        search, whole, sizes = self._search, self.results[method].main, []
        assert search.vectors is not None
        query = next(iter(search.collection.queries.values()))
        full = search.vectors.of([query], "query").shape[1]
        for width in (full, *(x for x in self._widths if x < full)):
            for name, bits in _BITS.items():
                hits = find(width=width, vector_type=name)
                size = {"width": width, "type": name, "bytes": math.ceil(width * bits / 8)}
                sizes.append(
                    size | paired_test(whole, score_rankings(search.collection, hits).main)
                )
        return sizes


def _misses(results: EvaluationResults) -> list[Figure]:
    """Lists the queries that have no relevant document among their first ten results."""
    return [
        {
            "id": row.id,
            "text": row.text,
            "label": _start_of(row.label),
            "answer": _start_of(results.answers[index]),
        }
        for index in np.flatnonzero(results.example_scores == 0).tolist()
        for row in [results.rows[index]]
    ]


def _start_of(document: object) -> str:
    text = str(document)
    return text if len(text) <= _QUOTED_CHARACTERS else f"{text[:_QUOTED_CHARACTERS]} …"
