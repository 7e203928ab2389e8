"""Trains a reranker: a cross-encoder, which reads a query and a document together."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.cli.options import keywords
from keras_bert.data.batches import BatchSource, Examples
from keras_bert.data.collection import Collection
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.data.readers.pairs import Pairs
from keras_bert.data.readers.texts import Example
from keras_bert.data.text_groups import rectangle
from keras_bert.errors import InputError
from keras_bert.evaluation.reranking import Reranker, best_passages, relevant_output
from keras_bert.evaluation.retrieval import DEPTH, Search, Vectors, score_rankings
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

_SETTINGS: dict[str, Any] = {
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
    tokens_on_a_cpu = 4096  # Unlike an embedder's, its micro-batches need no second pass.

    def __init__(self, options: RerankerOptions) -> None:
        super().__init__(options)
        retriever = options.retriever
        self._vectors = Vectors(load(retriever, task="embedding")) if retriever else None

    def starting_checkpoint(self) -> Checkpoint:
        """A head with two outputs becomes one that gives their difference: the same log odds."""
        start = super().starting_checkpoint()
        relevant = relevant_output(start.settings.labels)
        if relevant is None or start.task != self.task:
            return start
        names = start.tensors.keys() & start.output_tensors(self.task)
        heads = {name: start.tensors[name].astype(np.float32) for name in names}
        merged = {name: x[[relevant]] - x[[1 - relevant]] for name, x in heads.items()}
        settings = start.settings.uncalibrated().replace(**_SETTINGS)
        return start.replace(tensors={**start.tensors, **merged}, settings=settings)

    def usual_length(self, start: Checkpoint) -> int:
        """A cross-encoder keeps the length at which `load` runs it."""
        if start.settings.pairs and not start.settings.max_seq_length:
            limits = self.pipeline_class.default_length, start.required_vocabulary().max_length
            return min(filter(None, limits))
        return super().usual_length(start)

    def read_training_data(self) -> tuple[Pairs, dict[str, Any]]:
        return self.read_training_pairs(), _SETTINGS

    def training_data(self, pipeline: Pipeline, examples: Pairs) -> Examples:
        """An example is a query with each of its documents, or else one scored pair."""
        if isinstance(examples, Collection):
            groups = _groups(self.with_hard_negatives(examples, self._vectors))
            groups = _by_best_passages(groups, pipeline, self._vectors)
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

    def recipe(self, pipeline: Pipeline) -> dict[str, Any]:
        return {"way of mining": "without likely false negatives"}

    def objective(self, pipeline: Pipeline, data: BatchSource) -> Objective:
        return Reranking(pipeline.model)

    def final_score(self, pipeline: Pipeline, dev: Dataset) -> Evaluation:
        if count := LearntRows.of(self.options.retriever).holds(dev.keys).sum():
            message = "--retriever was trained on %d of these %d rows, which flatters the scores."
            logging.warning(message, count, len(dev))
        return super().final_score(pipeline, dev)

    def score(self, pipeline: Pipeline, dev: Dataset, *, is_final: bool = False) -> Evaluation:
        if dev.spec is not embedding.RETRIEVAL:
            metrics = dev.evaluate(pipeline).to_dict()
            del metrics["eval_loss"], metrics["eval_mean_error"]  # They follow the labels' scale.
            return Evaluation(metrics)
        collection = embedding.collection_of(dev.examples)
        search, depth = Search(collection, self._vectors), self.options.rerank_depth
        reranker = Reranker(pipeline, search, depth)
        first = (search.by_vectors if self._vectors else search.by_keywords)(max(depth, DEPTH))
        before, after = (score_rankings(collection, x) for x in (first, reranker.rerank(first)))
        if is_final and after.main.value < before.main.value:
            logging.warning(
                "The reranker makes the search worse: nDCG@10 falls from %.3f to %.3f. Deploy the "
                "retriever alone, or train on more queries or from a stronger cross-encoder.",
                *(before.main.value, after.main.value),
            )
        unranked = {f"{name}_before_reranking": x.value for name, x in before.metrics.items()}
        return Evaluation(after.to_dict() | unranked)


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


def _by_best_passages(
    groups: list[list[Example]], pipeline: Pipeline, vectors: Vectors | None
) -> list[list[Example]]:
    """Puts its best passage in the place of each document that is too long.

    Documents may share a passage, and the positive's is then no negative.
    """
    pairs = ((x.text, str(x.text_pair)) for group in groups for x in group)
    read = best_passages(pipeline, pairs, vectors, 1)
    shortened = (
        [dataclasses.replace(x, text_pair=read[x.text, str(x.text_pair)][0]) for x in group]
        for group in groups
    )
    return [
        [positive, *(x for x in negatives if x.text_pair != positive.text_pair)]
        for positive, *negatives in shortened
    ]
