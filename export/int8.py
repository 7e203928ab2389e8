"""Prepares a model for int8 quantisation, where one outlier coarsens all that share its scale."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping

import keras
import numpy as np
import tensorflow as tf

from keras_bert.engines.engine import Forward
from keras_bert.keras_compat.hooks import hooked, replaced
from keras_bert.keras_compat.internals import sublayers
from keras_bert.keras_compat.layers import Dense
from keras_bert.layers import BertEmbeddings
from keras_bert.layers.heads import BagOfWordsHead
from keras_bert.text.tensors import Tensors

LookUp = Callable[[keras.Variable, tf.Tensor], tf.Tensor]


def prepared(
    model: keras.Model, forward: Forward, samples: Iterable[Tensors]
) -> contextlib.AbstractContextManager[None]:
    """Within this, `forward` traces to a graph with the same outputs, which quantises better.

    `samples` are inputs without padding. The model's weights don't change.
    """
    scales = balancing_scales(model, forward, samples)
    return balanced(model, scales, kernels={}, look_ups={})


def balancing_scales(
    model: keras.Model, forward: Forward, samples: Iterable[Tensors]
) -> dict[Dense, np.ndarray]:
    """Returns what to divide each input of a dense layer by, and to multiply its weights by.

    A token's inputs share one scale, and a trained model has a few that dwarf the rest in every
    token. Inputs and weights then split that range evenly, as in SmoothQuant (Xiao et al. 2023).
    """
    squares: dict[Dense, list[np.ndarray]] = defaultdict(list)

    def record(layer: Dense, inputs: tf.Tensor, outputs: tf.Tensor) -> None:
        tokens = np.square(np.float64(inputs)).reshape(-1, inputs.shape[-1])
        squares[layer].extend(tokens / (tokens.max(axis=1, keepdims=True) + 1e-30))

    def scales(layer: Dense, mean_squares: np.ndarray) -> np.ndarray:
        inputs = np.maximum(mean_squares, np.median(mean_squares))  # A few texts leave many unused.
        weights = np.square(kernel_of(layer)).mean(axis=1)
        weights = np.maximum(weights, 1e-6 * weights.max())
        return np.asarray(((inputs + 1e-12) / (weights + 1e-12)) ** 0.25, np.float32)

    with hooked((x for x in sublayers(model) if isinstance(x, Dense)), record):
        for inputs in samples:
            forward(inputs)
    return {x: scales(x, np.mean(rows, axis=0)) for x, rows in squares.items() if rows}


def kernel_of(layer: Dense) -> np.ndarray:
    return np.asarray(tf.convert_to_tensor(layer.kernel), np.float32)


@contextlib.contextmanager
def balanced(
    model: keras.Model,
    scales: Mapping[Dense, np.ndarray],
    kernels: Mapping[Dense, np.ndarray],
    look_ups: Mapping[BertEmbeddings, LookUp],
) -> Iterator[None]:
    """Applies `balancing_scales`. Some layers take other `kernels`, scaled, or `look_ups`."""
    calls = {
        layer: _balanced(
            layer, x, kernels[layer] if layer in kernels else kernel_of(layer) * x[:, None]
        )
        for layer, x in scales.items()
    }
    owners = (x for x in sublayers(model) if isinstance(x, BertEmbeddings | BagOfWordsHead))
    tables = {x: look_ups.get(x, look_up) for x in owners}
    with replaced("call", calls), replaced("look_up", tables):
        yield


def look_up(table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Gives each row of an embedding table its own scale. The converter would use one for all."""
    with tf.init_scope():
        values = table.numpy()
    scales = np.abs(values).max(axis=1) / 127 + 1e-30
    rows = tf.gather(np.round(values / scales[:, None]).astype(np.int8), ids)
    return tf.cast(rows, tf.float32) * tf.expand_dims(tf.gather(scales, ids), -1)


def _balanced(layer: Dense, scales: np.ndarray, kernel: np.ndarray) -> Callable[..., tf.Tensor]:
    scaled = tf.constant(kernel)  # Once, as ALBERT calls a layer many times.

    def call(x: tf.Tensor, training: bool = False) -> tf.Tensor:
        # The factors are a matrix of one row. The converter would fold a vector into the kernel.
        x = tf.cast(x, tf.float32) * (1 / scales[None])
        y = tf.matmul(x, scaled)
        return layer.activation(y if layer.bias is None else y + layer.bias)

    return call
