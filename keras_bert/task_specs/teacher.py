"""What a teacher is asked in knowledge distillation, and how its answers become targets.

Answers are tied to characters and not to tokens, so a student may have another vocabulary.
"""

from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.checkpoint import Checkpoint
from keras_bert.data.batches import Batch
from keras_bert.data.readers.inputs import read_inputs
from keras_bert.data.readers.texts import Example
from keras_bert.data.tables.sources import Source, TableOptions
from keras_bert.pipelines.pipeline import Prepared
from keras_bert.pipelines.predictor import Predictor
from keras_bert.task_specs.spec import Dataset, spec_of


class Teacher:
    """A subclass defines `ask` and `loss`."""

    # Takes the targets and the student's outputs, and returns the shape of the targets' weights.
    loss: ClassVar[Callable[..., tf.Tensor]]
    keeps_second: ClassVar[bool] = False  # Augmentation leaves the second text as it is.
    points_at_words: ClassVar[bool] = False  # So the student must be able to read those words.
    needs_capitals: ClassVar[bool] = False  # If the teacher is cased, so is its default student.

    def __init__(self, model: Predictor) -> None:
        self.model, self.graph, self.settings = model, model.graph, model.settings

    def read(self, source: Source, options: TableOptions) -> tuple[list[Example], Dataset | None]:
        """Returns the rows to ask about and, if they have labels, the same as labelled data."""
        if spec_of(self.settings).has_labels(source, options, self.settings):
            data = Dataset.read(source, options, self.settings)
            return data.rows, data
        return list(read_inputs(source, options, self.model.text_inputs, self.model.pairs)), None

    def student(self, encoder: Checkpoint) -> Checkpoint:
        """Returns an encoder with the settings that make it answer as the teacher does."""
        settings = self.settings.uncalibrated().replace(head_reads_embedding=False)
        return encoder.replace(settings=settings.replace(pooling="mean", normalize=False))

    def rephrased(self, rows: list[Example]) -> list[Example]:
        """Returns the rows as the student is to read them."""
        return rows

    def ask(self, rows: Sequence[Example]) -> Batch:
        raise NotImplementedError

    def targets(self, answers: Batch, first: int, prepared: Prepared) -> Batch:
        """`prepared` holds the student's inputs for the rows of `answers` from `first` on."""
        targets = answers["targets"][first + prepared.text_index.numpy()]
        return {"targets": targets, "weights": np.ones(len(targets), np.float32)}

    def finished(self, student: Checkpoint) -> Checkpoint:
        return student
