"""Fine-tuning as an estimator: a model for each fold, and the one that is saved."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from absl import logging

from keras_bert.auto import defaults
from keras_bert.auto.budget import TRAINING_COST
from keras_bert.auto.cross_validation import CrossValidation, OutOfFold
from keras_bert.auto.defaults import Recipe
from keras_bert.auto.linear_probe import LinearProbe
from keras_bert.auto.run_cache import RunCache
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.config import BertConfig
from keras_bert.data.batches import Examples
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs import job
from keras_bert.task_specs.spec import Dataset
from keras_bert.training.objectives.supervised import Objective

# A head that is already sure of its training rows would leave the encoder nothing to learn.
_PROBE_TEMPERATURE = 2.0


@dataclasses.dataclass(frozen=True)
class FineTuning:
    """Trains the whole model; if there is a `probe`, from its head (Kumar et al. 2022)."""

    name: str
    validation: CrossValidation
    data: Dataset  # With any numbers standardised.
    start: Checkpoint
    recipe: Recipe
    cache: RunCache
    probe: LinearProbe | None
    _outputs: dict[int, Any] = dataclasses.field(default_factory=dict, init=False)
    prefix: ClassVar[str] = "plain"  # Of its folders' names.

    @classmethod
    def cost(cls, config: BertConfig) -> float:
        """Of training on a row, over that of answering it."""
        return TRAINING_COST

    @classmethod
    def rate_for(cls, config: BertConfig) -> float:
        return defaults.rate_for(config)

    def model(self, rows: np.ndarray, fold: int | str = "all") -> Checkpoint:
        def prepare(pipeline: Pipeline) -> tuple[Objective, Examples]:
            logging.info("Fine-tuning on %d of the %d rows.", len(rows), len(self.data))
            return self._prepare(rows, pipeline)

        start = self._start(rows)
        tuned = self.cache.fine_tuned(f"{self.name}_{fold}", start, self.recipe, prepare)
        # What is frozen may be most of the weights, so all folds share one copy of it.
        frozen = {
            k: x for k, x in start.tensors.items() if np.array_equal(x, tuned.tensors.get(k, ()))
        }
        return tuned.replace(tensors={**tuned.tensors, **frozen})

    def of_fold(self, fold: int) -> Checkpoint:
        return self.model(np.flatnonzero(self.validation.split.folds != fold), fold)

    def average(self, folds: range) -> Checkpoint:
        """The mean of some folds' weights, which has learnt every row at no further cost.

        They start alike and stay near each other, so it is as good as they (Wortsman et al. 2022).
        """
        first = self.of_fold(folds[0])
        means = dict(first.tensors)
        for count, fold in enumerate(folds[1:], 2):
            for name, tensor in self.of_fold(fold).tensors.items():
                if tensor is not means[name]:
                    means[name] = means[name] + (tensor - means[name]) / count
        return first.replace(tensors=means)

    def seconds_an_epoch(self) -> float:
        """Times a few steps, for an epoch of all rows."""
        rows = np.arange(len(self.data))
        prepare = functools.partial(self._prepare, rows)
        return self.cache.seconds_an_epoch(self._start(rows), self.recipe, prepare)

    def out_of_fold(self, folds: Iterable[int]) -> OutOfFold:
        fold_of, has_link = self.validation.split.folds, self.data.spec.link is not None
        rows, outputs = [], []
        for fold in folds:
            rows.append(np.flatnonzero(fold_of == fold))
            if fold not in self._outputs:
                self._outputs[fold] = self._outputs_of(fold, self.data.subset(rows[-1]))
            outputs += list(self._outputs[fold])
        stacked = np.array(outputs, float) if has_link else outputs
        return OutOfFold(self.validation, np.concatenate(rows), stacked)

    def _outputs_of(self, fold: int, held: Dataset) -> Any:
        model = pipeline_of(self.of_fold(fold))
        return model.logits(held.rows) if held.spec.link else held.answers(model)

    def _start(self, rows: np.ndarray) -> Checkpoint:
        if not (probe := self.probe):
            return self.start
        temperature = _PROBE_TEMPERATURE if probe.link.gives_probabilities else 1.0
        return dataclasses.replace(probe, start=self.start).model(rows, temperature)

    def _prepare(self, rows: np.ndarray, pipeline: Pipeline) -> tuple[Objective, Examples]:
        examples = self.data.subset(rows).examples
        return job.supervised(pipeline), job.training_data(pipeline, examples)
