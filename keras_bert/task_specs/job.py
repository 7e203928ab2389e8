"""The one way to train a task's model, which the `run_*` commands, `train` and `distill` share."""

import functools
import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from keras_bert import task_specs
from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.checkpoints.heads import warn_of_other_scale
from keras_bert.data.batches import Batch, Examples, concatenate
from keras_bert.data.learnt_rows import LearntRows
from keras_bert.errors import InputError
from keras_bert.io.outputs import LEARNT_ROWS
from keras_bert.pipelines.pipeline import Pipeline
from keras_bert.task_specs.spec import spec_of
from keras_bert.text.tensors import Tensors
from keras_bert.training.loop import Plan
from keras_bert.training.objectives.supervised import Objective, Supervised
from keras_bert.training.trainer import Trainer

# The settings that a head is built from.
_OF_THE_HEAD = ("labels", "problem_type", "pairs")


class TrainingJob:
    """Builds the model. Make its data with `pipeline`, and then call `run`.

    `settings` replace those of `start`, and `arguments` go to the model's constructor.
    """

    def __init__(
        self,
        trainer: Trainer,
        task: str,
        start: Checkpoint,
        settings: Mapping[str, Any],
        *,
        arguments: Mapping[str, Any] | None = None,
        freeze_embeddings: bool = False,
        freeze_layers: int = 0,
        eval_batch_size: int | None = None,
    ) -> None:
        if freeze_layers > (layers := start.config.num_hidden_layers):
            raise InputError(
                f"--freeze_layers={freeze_layers} is over the model's {layers} layers."
            )
        if 0 < freeze_layers < layers and start.config.num_blocks < layers:
            raise InputError("This model's layers share their weights. Freeze all, or none.")
        pipeline_class = task_specs.pipeline_class(task)
        arguments = {**(arguments or {}), **{x: settings[x] for x in _OF_THE_HEAD if x in settings}}
        uncalibrated = start.replace(settings=start.settings.uncalibrated())
        model = trainer.new_model(pipeline_class.model_class, uncalibrated, **arguments)
        model.settings = model.settings.replace(**settings)
        warn_of_other_scale(start, model.settings)
        model.encoder.embeddings.trainable = not freeze_embeddings
        for block in model.encoder.blocks[:freeze_layers]:
            block.trainable = False
        self.pipeline = pipeline_class.of_model(model, trainer.devices, eval_batch_size)
        self._trainer = trainer
        self._identity = {
            "model": fingerprint(start),
            **arguments,
            "--max_seq_length": model.settings.max_seq_length,
            "--freeze_embeddings": freeze_embeddings,
            "--freeze_layers": freeze_layers,
        }

    def run(
        self,
        objective: Objective,
        plan: Plan,
        recipe: Mapping[str, Any] | None = None,
        learnt: LearntRows | None = None,
    ) -> int | None:
        """Trains and saves the model. Returns the kept step; None if the run had already finished.

        `recipe` is whatever else decides the weights. `learnt` is stored beside them.
        """
        folder = self._trainer.folder

        def write_record() -> None:
            if learnt not in (None, LearntRows()):
                folder.write_result(LEARNT_ROWS, learnt.to_json(folder.path))

        identity = {**self._identity, **(recipe or {})}
        return self._trainer.train(objective, plan, identity, before_finish=write_record)


def fingerprint(checkpoint: Checkpoint) -> str:
    """Tells one starting point from another. The records of stopped runs hold it."""
    digest = hashlib.sha256(repr(sorted(checkpoint.config.to_dict().items())).encode())
    for name in sorted(checkpoint.tensors):
        digest.update(checkpoint.tensors[name].flat[:64].tobytes())
    return digest.hexdigest()


def learnt_by(start: Checkpoint) -> LearntRows:
    """Returns a starting model's record. One that has no fine-tuned head needs none."""
    task = start.task
    is_pretrained = task in task_specs.MODULES and task_specs.pipeline_class(task).takes_any_model
    return LearntRows.of(start.source, is_trained=not is_pretrained)


def supervised(pipeline: Pipeline) -> Objective:
    targets = spec_of(pipeline.settings).targets_and_weights
    return Supervised(pipeline.model, functools.partial(targets, pipeline.model))


def training_data(
    pipeline: Pipeline, examples: Sequence[Any], class_weights: str | None = None
) -> Examples:
    chunks = spec_of(pipeline.settings).training_chunks
    assert chunks is not None
    return compacted(pipeline, chunks(pipeline, examples, class_weights))


def compacted(pipeline: Pipeline, chunks: Iterable[tuple[Tensors, Batch]]) -> Examples:
    """Holds the model's inputs and their targets in as little memory as they need."""

    def small(inputs: Tensors) -> Batch:
        return {
            k: np.asarray(x, "int32" if k == "token_ids" else "int8") for k, x in inputs.items()
        }

    arrays = concatenate([small(inputs) | targets for inputs, targets in chunks])
    ids = arrays["token_ids"][arrays["padding_mask"] > 0]
    pipeline.vocabulary.warn_of_unknowns(np.mean(ids == pipeline.vocabulary.unk_id))
    return Examples(arrays)
