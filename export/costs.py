"""What a student's export costs: the size of the int8, trimmed file, and its latency in `lite/`."""

import contextlib
import dataclasses
import json
import os
import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence

import numpy as np

from keras_bert import lite, task_specs
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.config import BertConfig
from keras_bert.data.pretraining.corpus import spread
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.distill.budget import Cost
from keras_bert.errors import InputError
from keras_bert.io.quiet import first_look, silenced
from keras_bert.pipelines.loading import pipeline_of
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.pipelines.predictor import columns_of

from . import tflite, trimming
from .options import ExportOptions

_TIMED_ROWS, _ROUNDS = 100, 5
# A trained model also stores thresholds, and a share for each label. The names of a graph's
# tensors differ a little too.
_SPARE_BYTES, _SPARE_BYTES_A_LABEL = 4000, 32


class Meter:
    """Exports models that have the vocabulary and settings of `like`, and times them on `rows`."""

    def __init__(
        self, like: Checkpoint, trim_to: Source, table: TableOptions, rows: Sequence[Example]
    ) -> None:
        if like.task not in lite.TASKS:
            raise InputError(
                f"A budget is measured in lite/, which runs no model for {like.task}. Leave out "
                "--max_size_mb and --max_latency_ms, and choose a student with --init_checkpoint."
            )
        flags = {name: getattr(table, name) for name in TableOptions.names()}
        self._options = ExportOptions(
            model=like.source, output="", quantize="int8", trim_vocabulary_to=trim_to, **flags
        )
        self._like = self._trimmed(like).replace(tensors={})
        self._requests = [columns_of([rows[x]]) for x in spread(len(rows), _TIMED_ROWS)]
        self._costs: dict[BertConfig, Cost] = {}

    def exported(self, model: Checkpoint) -> contextlib.AbstractContextManager[str]:
        """Gives the path of a model's export, which is deleted afterwards."""
        return self._written(pipeline_of(self._trimmed(model)))

    def of_shape(self, config: BertConfig) -> Cost:
        """Returns what a model of this shape will cost at most, whatever its weights."""
        if config not in self._costs:
            with self._written(self._random(config)) as path:
                cost, labels = self.of_file(path), self._like.settings.labels
            spare = _SPARE_BYTES + len(json.dumps(labels)) * 2 + len(labels) * _SPARE_BYTES_A_LABEL
            self._costs[config] = cost._replace(size_mb=cost.size_mb + spare / 1e6)
        return self._costs[config]

    @first_look()
    def _trimmed(self, model: Checkpoint) -> Checkpoint:
        return trimming.trimmed(model, self._options)

    def _random(self, config: BertConfig) -> Pipeline:
        """No weight is 0 or like another, as the converter would leave that one out."""
        like, rng = self._like, np.random.default_rng(0)
        config = dataclasses.replace(config, vocab_size=like.config.vocab_size, initializer_range=0)
        pipeline_class = task_specs.pipeline_class(like.task)
        model = pipeline_class.model_class.from_checkpoint(like.replace(config=config))
        for weight in model.weights:
            noise = 0.02 * rng.standard_normal(weight.shape, np.float32)
            weight.assign(weight.numpy() + noise)
        return pipeline_class.of_model(model)

    @contextlib.contextmanager
    def _written(self, pipeline: Pipeline) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as folder:
            with first_look(), silenced():
                tflite.write(pipeline, path := os.path.join(folder, "model.tflite"), self._options)
            yield path

    @first_look()
    def of_file(self, path: str) -> Cost:
        """The latency is the median text's least CPU time, so other work doesn't count."""
        with silenced():
            size, model = os.path.getsize(path), lite.load(path, threads=1)

        def seconds(texts: list[str], pairs: list[str] | None) -> float:
            start = time.thread_time()
            model.predict(texts, pairs)
            return time.thread_time() - start

        rounds = [[seconds(*request) for request in self._requests] for _ in range(_ROUNDS)]
        return Cost(size / 1e6, 1000 * statistics.median(np.min(rounds, axis=0).tolist()))
