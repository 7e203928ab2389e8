"""Knowledge distillation (Hinton et al. 2015). A batch holds the teacher's `targets`."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.text.tensors import Tensors
from keras_bert.training.objectives.supervised import Objective, model_inputs

# Both models' logits are divided by this, which brings out what the teacher finds second best.
TEMPERATURE = 2.0


class Distillation(Objective):
    """`distance` takes the targets and the model's outputs, and returns the shape of `weights`."""

    def __init__(self, model: PretrainedModel, distance: Callable[[Any, Any], tf.Tensor]) -> None:
        super().__init__(model)
        self._distance = distance

    def loss(self, batch: Tensors) -> tf.Tensor:
        outputs = self.model(model_inputs(batch), training=True)
        return tf.reduce_sum(batch["weights"] * self._distance(batch["targets"], outputs))


def soft_cross_entropy(probabilities: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    logs = tf.nn.log_softmax(logits / TEMPERATURE)
    return -(TEMPERATURE**2) * tf.reduce_sum(probabilities * logs, axis=-1)


def binary_cross_entropy(probabilities: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.nn.sigmoid_cross_entropy_with_logits(probabilities, logits), axis=-1)


def squared_error(numbers: tf.Tensor, outputs: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.square(outputs - numbers), axis=-1)


def span_cross_entropy(probabilities: tf.Tensor, outputs: Tensors) -> tf.Tensor:
    """`probabilities` is [windows, length, 2]: that the answer starts there, and that it ends."""
    logits = tf.stack([outputs["start_logits"], outputs["end_logits"]], axis=-1)
    return -tf.reduce_sum(probabilities * tf.nn.log_softmax(logits, axis=1), axis=[1, 2]) / 2
