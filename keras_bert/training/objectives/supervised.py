"""The base class of all objectives, and supervised training on a model's own loss."""

from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from keras_bert.checkpoints.pretrained import PretrainedModel
from keras_bert.keras_compat import losses
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors

_MODEL_INPUTS = (*TOKEN_INPUTS, "mask_positions", "packed_tokens", "token_slots", "frozen_output")

# The softmax over this many classes, such as a vocabulary, is worth compiling into one pass.
_MANY_CLASSES = 5000


class Objective:
    """A subclass defines `loss`. `model` is saved at the end, and `helpers` train beside it."""

    def __init__(self, model: PretrainedModel, *helpers: keras.Layer) -> None:
        self.model, self.layers = model, (model, *helpers)

    def named_weights(self) -> dict[str, keras.Variable]:
        """Returns the weights that train, by their names in a run's checkpoints."""
        names = {id(slot.weight): slot.names[0] for slot in self.model.slots()}
        weights = {id(x): x for layer in self.layers for x in layer.trainable_weights}
        return {
            names.get(key, f"other/{index}/{weight.name}"): weight
            for index, (key, weight) in enumerate(weights.items())
        }

    def loss(self, batch: Tensors) -> tf.Tensor:
        """Returns the weighted sum of a micro-batch's losses. See `micro_batches.normalized`."""
        raise NotImplementedError


class Supervised(Objective):
    """A model's own loss. `targets` gives a batch's labels and weights, as `fit` takes them."""

    def __init__(self, model: PretrainedModel, targets: Callable[[Tensors], Any]) -> None:
        super().__init__(model)
        self._targets = targets

    def loss(self, batch: Tensors) -> tf.Tensor:
        outputs = self.model(model_inputs(batch), training=True)
        parts = (self.model.default_loss(), *self._targets(batch), outputs)
        return sum(tf.nest.flatten(tf.nest.map_structure(_weighted_sum, *parts)))


def model_inputs(batch: Tensors) -> Tensors:
    return {key: batch[key] for key in _MODEL_INPUTS if key in batch}


def _weighted_sum(loss: keras.Loss, labels: Any, weights: Any, logits: tf.Tensor) -> tf.Tensor:
    def total(labels: tf.Tensor, weights: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(weights * losses.unreduced(loss, labels, logits))

    if (logits.shape[-1] or 0) >= _MANY_CLASSES:
        return tf.function(total, jit_compile=True, autograph=False)(labels, weights, logits)
    return total(labels, weights, logits)
