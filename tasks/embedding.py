"""Trains an embedder: one model that reads queries and documents apart, as two towers."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from absl import logging

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.settings import DenseLayer
from keras_bert.cli.options import keywords
from keras_bert.data.batches import BatchSource
from keras_bert.data.collection import Collection
from keras_bert.data.readers.pairs import Pairs
from keras_bert.data.text_groups import QueriesAndDocuments, ScoredPairs, TextGroups
from keras_bert.errors import InputError
from keras_bert.evaluation.retrieval import Vectors
from keras_bert.evaluation.search_methods import SearchMethods
from keras_bert.models.embedder import vector_width
from keras_bert.pipelines.embedding import EmbeddingPipeline
from keras_bert.pipelines.loading import with_options
from keras_bert.pipelines.options import PipelineOptions
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import embedding
from keras_bert.task_specs.spec import Dataset
from keras_bert.training.loop import Plan
from keras_bert.training.objectives.contrastive import CoSENT, InBatchNegatives
from keras_bert.training.objectives.supervised import Objective

from .options.training import EmbedderOptions
from .search_command import SearchCommand
from .training_command import Evaluation

__all__ = ["run"]

_PAIRS_FOR_AXES = 2048


@keywords(EmbedderOptions)
def run(options: EmbedderOptions) -> dict[str, float]:
    """Does what `keras-bert run_embedder` does, and returns the evaluation's metrics."""
    return _Command(options).run()


class _Command(SearchCommand):
    pipeline_class = EmbeddingPipeline

    def __init__(self, options: EmbedderOptions) -> None:
        widths = str(options.nested_dims or "").strip("[]()").replace(",", " ").split()
        if not all(width.isdecimal() and int(width) for width in widths):
            raise InputError(f"--nested_dims={options.nested_dims} must list widths, as in 192,96.")
        self._prefixes = sorted(set(map(int, widths)), reverse=True)
        super().__init__(options)

    def read_training_data(self) -> tuple[Pairs, dict[str, Any]]:
        pairs, options = self.read_training_pairs(), self.options
        is_scored = not isinstance(pairs, Collection)
        if is_scored and (
            options.hard_negatives or options.query_prompt or options.document_prompt
        ):
            raise InputError(
                f"{options.train_file} holds scored pairs, which have no query and no document. "
                "Leave out --hard_negatives and the prompts."
            )
        has_negatives = options.hard_negatives or any(x[2:] for x in getattr(pairs, "rows", ()))
        if options.train_batch_size == 1 and not has_negatives:
            raise InputError(
                "A pair learns from the others in its batch. Raise --train_batch_size."
            )
        return pairs, {}

    def starting_checkpoint(self) -> Checkpoint:
        """Vectors are trained by their cosines, so they are served with length 1."""
        options = self.options
        changes = PipelineOptions(task="embedding", pooling=options.pooling, normalize=True)
        start = with_options(super().starting_checkpoint(), changes)
        given = {"query": options.query_prompt, "document": options.document_prompt}
        prompts = (start.settings.prompts or {}) | {k: x for k, x in given.items() if x is not None}
        settings = start.settings.replace(similarity="cosine", prompts=prompts or None)
        width = vector_width(start.config, settings)
        if max(self._prefixes, default=0) > (settings.truncate_dim or width):
            raise InputError(
                f"--nested_dims={options.nested_dims} is over the vector's width, "
                f"{settings.truncate_dim or width}."
            )
        if not (self._prefixes and start.tensors):
            return start.replace(settings=settings)
        name = f"dense.{len(settings.dense)}"  # A layer that changes nothing, until it is turned.
        same = {f"{name}.weight": np.eye(width, dtype="f"), f"{name}.bias": np.zeros(width, "f")}
        settings = settings.replace(dense=(*settings.dense, DenseLayer(width, "linear", False)))
        return start.replace(settings=settings, tensors={**start.tensors, **same})

    def plan(self, pipeline: Pipeline, examples: Pairs, dev: Dataset | None) -> Plan:
        if self.options.learning_rate is None:
            rate = float(f"{1e-4 * min(384 / pipeline.model.config.hidden_size, 1):.2g}")
            logging.info("The learning rate is %g.", rate)
            self.trainer.options = dataclasses.replace(self.options, learning_rate=rate)
        return super().plan(pipeline, examples, dev)

    def training_data(self, pipeline: Pipeline, examples: Pairs) -> TextGroups:
        assert isinstance(pipeline, EmbeddingPipeline)
        data: TextGroups
        if isinstance(examples, Collection):
            collection = self.with_hard_negatives(examples, Vectors(pipeline))
            data = QueriesAndDocuments(collection, pipeline.token_sequences)
        else:
            data = ScoredPairs(examples, pipeline.token_sequences)
        if self._prefixes and pipeline.model.dense_layers:
            _turn_to_principal_axes(pipeline, examples)
        return data

    def objective(self, pipeline: Pipeline, data: BatchSource) -> Objective:
        kind = CoSENT if isinstance(data, ScoredPairs) else InBatchNegatives
        return kind(pipeline.model, self._prefixes)

    def recipe(self, pipeline: Pipeline) -> dict[str, Any]:
        flags = ("hard_negatives", "pooling", "query_prompt", "document_prompt")
        return {f"--{x}": getattr(self.options, x) for x in flags} | {
            "--nested_dims": self._prefixes
        }

    def score(self, pipeline: Pipeline, dev: Dataset, *, is_final: bool = False) -> Evaluation:
        """Adds the main score at each of --nested_dims, and in the end that of other methods."""
        widths = [None, *self._prefixes]
        answers: Iterable[Sequence[Any]]
        if dev.spec is embedding.RETRIEVAL:
            search = embedding.search_of(pipeline, dev.examples)
            methods = SearchMethods(search) if is_final else None
            answers = (embedding.answers_of(search.by_vectors(width=x), methods) for x in widths)
        else:
            answers = embedding.compare_at_widths(pipeline, dev.examples, widths)
        whole, *cut = map(dev.score, answers)
        pairs = zip(self._prefixes, cut, strict=True)
        return Evaluation(
            whole.to_dict() | {f"{self.metric}_dim_{n}": x.main.value for n, x in pairs}
        )


def _turn_to_principal_axes(pipeline: EmbeddingPipeline, pairs: Pairs) -> None:
    """Has the last layer rotate the vectors, so that their first numbers tell the most.

    No cosine changes, and the prefixes start at about the best that a linear map can make them.
    """
    logging.info("Finding the vectors' principal axes.")
    prompts: tuple[str | None, ...]
    if isinstance(pairs, Collection):
        rows, prompts = pairs.text_rows(), ("query", "document")
    else:
        rows, prompts = [(pair.text, str(pair.text_pair)) for pair in pairs], (None, None)
    sample = rows[:: -(-len(rows) // _PAIRS_FOR_AXES)]
    vectors = np.vstack(
        [
            pipeline.embed(sorted({row[i] for row in sample}), prompt=x)
            for i, x in enumerate(prompts)
        ]
    ).astype(np.float64)
    axes = np.linalg.eigh(vectors.T @ vectors).eigenvectors[:, ::-1]  # [width, width]
    kernel = pipeline.model.dense_layers[-1].kernel
    rotation = np.eye(kernel.shape[0], dtype=np.float32)
    rotation[: len(axes), : len(axes)] = axes  # All of it, unless `truncate_dim` cuts the vector.
    kernel.assign(rotation)
