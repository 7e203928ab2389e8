"""Trains a reranker: a cross-encoder, which reads a query and a document together."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from absl import logging

from keras_bert.cli.options import keywords
from keras_bert.data.batches import BatchSource, Examples
from keras_bert.data.collection import Collection
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.pairs import Pairs
from keras_bert.data.readers.texts import Example
from keras_bert.data.text_groups import rectangle
from keras_bert.errors import InputError
from keras_bert.evaluation.retrieval import DEPTH
from keras_bert.pipelines.classification import ClassificationPipeline
from keras_bert.pipelines.opening import load
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import embedding, job
from keras_bert.task_specs.spec import Dataset
from keras_bert.training.objectives.contrastive import Reranking
from keras_bert.training.objectives.supervised import Objective

from .options.training import RerankerOptions
from .search_command import SearchCommand
from .training_command import Evaluation

__all__ = ["run"]

_SETTINGS = {
    "labels": ("score",),
    "problem_type": "regression",
    "pairs": True,
    "score_activation": "sigmoid",
    "long_text": "truncate",
}


@keywords(RerankerOptions)
def run(options: RerankerOptions) -> dict[str, float]:
    """Does what `keras-bert run_reranker` does, and returns the evaluation's metrics."""
    return _Command(options).run()


class _Command(SearchCommand):
    pipeline_class = ClassificationPipeline

    def __init__(self, options: RerankerOptions) -> None:
        super().__init__(options, 1 + options.hard_negatives)
        self._retriever = load(options.retriever, task="embedding") if options.retriever else None
        self._retrieved: dict[int, list[embedding.Ranking]] = {}  # Each data set is searched once.

    def read_training_data(self) -> tuple[Pairs, dict[str, Any]]:
        return self.read_training_pairs(), _SETTINGS

    def training_data(self, pipeline: Pipeline, examples: Pairs) -> Examples:
        """An example is a query with each of its documents, or else one scored pair."""
        if isinstance(examples, Collection):
            groups = _groups(self.with_hard_negatives(examples, self._retriever))
        else:
            labels = np.array([pair.label for pair in examples])
            shares = (labels - labels.min()) / np.ptp(labels)
            groups = [
                [dataclasses.replace(x, label=y)] for x, y in zip(examples, shares, strict=True)
            ]
        arrays = job.training_data(pipeline, list(itertools.chain(*groups))).arrays
        numbers = itertools.count(1)  # 0 is a pair with no tokens and no weight.
        places = rectangle([[next(numbers) for _ in group] for group in groups])
        return Examples({key: np.insert(x, 0, 0, axis=0)[places] for key, x in arrays.items()})

    def objective(self, pipeline: Pipeline, data: BatchSource) -> Objective:
        return Reranking(pipeline.model)

    def final_score(self, pipeline: Pipeline, dev: Dataset) -> Evaluation:
        if count := LearntRows.of(self.options.retriever).holds(dev.keys).sum():
            message = "--retriever was trained on %d of these %d rows, which flatters the scores."
            logging.warning(message, count, len(dev))
        return super().final_score(pipeline, dev)

    def score(self, pipeline: Pipeline, dev: Dataset) -> Evaluation:
        if dev.spec is not embedding.RETRIEVAL:
            metrics = dev.evaluate(
                pipeline
            ).to_dict()  # An error would depend on the labels' scale.
            del metrics["eval_loss"], metrics["eval_mean_error"]
            return Evaluation(metrics)
        queries, depth = dev.examples, self.options.rerank_depth
        if id(dev) not in self._retrieved:
            self._retrieved[id(dev)] = embedding.search(self._retriever, queries, max(depth, DEPTH))
        first = self._retrieved[id(dev)]
        before = {f"{k}_before_reranking": x.value for k, x in dev.score(first).metrics.items()}
        return Evaluation(
            dev.score(embedding.rerank(pipeline, queries, first, depth)).to_dict() | before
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
