"""Knowledge distillation (Hinton et al. 2015). A batch holds the teacher's `targets`."""

import functools
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.keras_compat.hooks import replaced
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


class LayerwiseDistillation(Distillation):
    """A pruned model also learns its parent's hidden states (Xia et al. 2022).

    It kept these `layers` of the parent, and these hidden units as its `width`. Each layer takes on
    the work of the dropped ones above it. A batch also holds `token_weights`.

        the parent's layers    0 1 2 3 4 5
        the student's          0     3   5
        learn the outputs of       2   4 5
    """

    def __init__(
        self,
        model: PretrainedModel,
        distance: Callable[[Any, Any], tf.Tensor],
        parent: PretrainedModel,
        layers: np.ndarray,
        width: np.ndarray,
    ) -> None:
        super().__init__(model, distance)
        self._parent, self._width = parent, width
        self._matches = [*(layers[1:] - 1), parent.config.num_hidden_layers - 1]

    def loss(self, batch: Tensors) -> tf.Tensor:
        outputs, ours = _with_states(self.model, batch, training=True)
        _, theirs = _with_states(self._parent, batch, training=False)
        total = tf.reduce_sum(batch["weights"] * self._distance(batch["targets"], outputs))
        for (state, weights), match in zip(ours, self._matches, strict=True):
            wanted = tf.stop_gradient(tf.gather(theirs[match][0], self._width, axis=1))
            # Relative to each token's own size, as a few tokens' states dwarf the others'.
            errors = squared_error(wanted, state) / (squared_error(wanted, 0.0) + 1e-6)
            total += tf.reduce_sum(weights * errors)
        return total


def _with_states(
    model: PretrainedModel, batch: Tensors, training: bool
) -> tuple[Any, list[tuple[tf.Tensor, tf.Tensor]]]:
    """Also returns each layer's states, still packed as [tokens, width], and their weights."""
    tokens, states = tf.reshape(batch["packed_tokens"], [-1]), []
    weights = tf.gather(tf.reshape(batch["token_weights"], [-1]), tf.maximum(tokens, 0))
    weights = tf.where(tokens < 0, 0.0, weights)

    def call(block: keras.Layer, *args: Any, **kwargs: Any) -> tf.Tensor:
        state = type(block).call(block, *args, **kwargs)
        is_whole = kwargs.get("output_positions") is None  # Otherwise it has only [CLS].
        states.append(
            (tf.cast(state, "float32"), weights if is_whole else batch["example_weights"])
        )
        return state

    with replaced("call", {x: functools.partial(call, x) for x in model.encoder.blocks}):
        return model(model_inputs(batch), training=training), states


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
