"""Trains a reranker: a cross-encoder, which reads a query and a document together."""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np

from keras_bert.checkpoints.settings import Settings
from keras_bert.cli.options import keywords
from keras_bert.data.batches import Examples
from keras_bert.data.collection import Collection
from keras_bert.data.readers.pairs import Pairs
from keras_bert.data.readers.texts import Example
from keras_bert.data.text_groups import rectangle
from keras_bert.errors import InputError
from keras_bert.evaluation.retrieval import DEPTH, retrieval_metrics
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.pipeline import Evaluation
from keras_bert.pipelines.search import Search, reranked
from keras_bert.training.objective import Objective
from keras_bert.training.ranking import Reranking

from .options.search import RerankerOptions
from .search_command import SearchCommand

__all__ = ["run"]

_LEARNT = {
    "labels": ("score",),
    "problem_type": "regression",
    "pairs": True,
    "score_activation": "sigmoid",
    "long_text": "truncate",
}


@keywords(RerankerOptions)
def run(options: RerankerOptions) -> dict[str, float]:
    """Does what `keras-bert run_reranker` does, and returns the evaluation's metrics."""
    return _Command(options, 1 + options.hard_negatives).run()


class _Command(SearchCommand):
    pipeline_class = ClassificationPipeline

    @functools.cached_property
    def _retriever(self) -> Any:
        return load(self.options.retriever, task="embedding") if self.options.retriever else None

    def read_training_data(self) -> tuple[Pairs, dict[str, Any]]:
        return self.read_training_pairs(), _LEARNT

    def read_eval_data(self, settings: Settings) -> tuple[Pairs, Any]:
        """Returns the pairs, and a function that searches them once."""
        dev, depth = super().read_eval_data(settings), max(self.options.rerank_depth, DEPTH)
        retriever = self._retriever
        return dev, functools.cache(lambda: Search(dev, retriever).rankings(depth))

    def training_data(self, pipeline: Any, examples: Pairs, dev: Any) -> Examples:
        """An example is a query with each of its documents, or else one scored pair."""
        if isinstance(examples, Collection):
            groups = _groups(self.with_hard_negatives(examples, self._retriever))
        else:
            labels = np.array([pair.label for pair in examples])
            shares = (labels - labels.min()) / np.ptp(labels)
            groups = [
                [dataclasses.replace(x, label=y)] for x, y in zip(examples, shares, strict=True)
            ]
        arrays = pipeline.training_data(list(itertools.chain(*groups))).arrays
        numbers = itertools.count(1)  # 0 is a pair with no tokens and no weight.
        places = rectangle([[next(numbers) for _ in group] for group in groups])
        return Examples({key: np.insert(x, 0, 0, axis=0)[places] for key, x in arrays.items()})

    def objective(self, pipeline: Any, data: Any) -> Objective:
        return Reranking(pipeline.model)

    def score(self, pipeline: Any, dev: tuple[Pairs, Any]) -> Evaluation:
        pairs, first_rankings = dev
        if not isinstance(pairs, Collection):  # A loss would depend on the labels' scale.
            return Evaluation(
                {k: x for k, x in pipeline.score(pairs).metrics.items() if k != "eval_loss"}
            )
        rankings = reranked(pipeline, pairs, first_rankings(), self.options.rerank_depth)
        before = retrieval_metrics(first_rankings(), pairs.grades)
        return Evaluation(
            retrieval_metrics(rankings, pairs.grades)
            | {f"{name}_before_reranking": value for name, value in before.items()}
            | {"eval_examples": len(pairs)}
        )


def _groups(collection: Collection) -> list[list[Example]]:
    rows, answers = collection.text_rows(), collection.answers()
    groups = [
        [Example(query, positive, 1.0, None, 0)]
        + [
            Example(query, x, 0.0, None, 0)
            for x in dict.fromkeys(others)
            if x not in answers[query]
        ]
        for query, positive, *others in rows
    ]
    if max(map(len, groups)) == 1:
        raise InputError(
            f"{collection.source} gives no negatives. Add a column of them, or mine some with "
            "--hard_negatives, among more documents than those that go with a query."
        )
    return groups
