"""How good a ranking of documents is, as `trec_eval` defines it."""

from collections.abc import Mapping, Sequence

import numpy as np

DEPTH = 100  # No metric looks further down a ranking.

Rankings = Mapping[str, Sequence[str]]  # For each query, the ids of documents, best first.


def _discounted(gains: Sequence[float]) -> float:
    return float(np.sum(gains / np.log2(np.arange(len(gains)) + 2)))


def query_metrics(ranking: Sequence[str], grades: Mapping[str, float]) -> dict[str, float]:
    """`grades` has the query's relevant documents, and no others."""
    gains = [grades.get(document, 0.0) for document in ranking[:DEPTH]]
    ideal = sorted(grades.values(), reverse=True)
    return {
        "eval_ndcg_at_10": _discounted(gains[:10]) / _discounted(ideal[:10]),
        "eval_mrr_at_10": next((1 / rank for rank, x in enumerate(gains[:10], 1) if x), 0.0),
        "eval_recall_at_100": int(np.count_nonzero(gains)) / len(grades),
    }


def retrieval_metrics(
    rankings: Rankings, grades: Mapping[str, Mapping[str, float]]
) -> dict[str, float]:
    """Returns the means over all queries."""
    each = [query_metrics(rankings[query], found) for query, found in grades.items()]
    return {name: float(np.mean([one[name] for one in each])) for name in each[0]}
