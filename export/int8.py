"""Prepares a model for int8 quantisation, where one outlier coarsens all that share its scale."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from keras_bert.engines.engine import Forward
from keras_bert.keras_compat.internals import sublayers
from keras_bert.keras_compat.layers import Dense
from keras_bert.layers import BertEmbeddings
from keras_bert.text.tensors import Tensors


@contextlib.contextmanager
def prepared(model: keras.Model, forward: Forward, samples: Iterable[Tensors]) -> Iterator[None]:
    """Within this, `forward` traces to a graph with the same outputs, which quantises better.

    `samples` are inputs without padding. The model's weights don't change.
    """
    layers = sublayers(model)
    squares: dict[Dense, list[np.ndarray]] = defaultdict(list)

    def recording(layer: Dense, inputs: tf.Tensor, training: bool = False) -> tf.Tensor:
        tokens = np.square(np.float64(inputs)).reshape(-1, inputs.shape[-1])
        squares[layer].extend(tokens / (tokens.max(axis=1, keepdims=True) + 1e-30))
        return Dense.call(layer, inputs)

    dense = (x for x in layers if isinstance(x, Dense))
    with _replaced("call", {x: functools.partial(recording, x) for x in dense}):
        for inputs in samples:
            forward(inputs)
    balanced = {x: _balanced(x, np.mean(rows, axis=0)) for x, rows in squares.items() if rows}
    tables = dict.fromkeys((x for x in layers if isinstance(x, BertEmbeddings)), _look_up)
    with _replaced("call", balanced), _replaced("look_up", tables):
        yield


@contextlib.contextmanager
def _replaced(method: str, functions: Mapping[Any, Callable[..., tf.Tensor]]) -> Iterator[None]:
    for layer, function in functions.items():
        setattr(layer, method, function)
    try:
        yield
    finally:
        for layer in functions:
            delattr(layer, method)


def _look_up(table: keras.Variable, ids: tf.Tensor) -> tf.Tensor:
    """Gives each row of an embedding table its own scale. The converter would use one for all."""
    with tf.init_scope():
        values = table.numpy()
    scales = np.abs(values).max(axis=1) / 127 + 1e-30
    rows = tf.gather(np.round(values / scales[:, None]).astype(np.int8), ids)
    return tf.cast(rows, tf.float32) * tf.gather(scales, ids)[..., None]


def _balanced(layer: Dense, mean_squares: np.ndarray) -> Callable[..., tf.Tensor]:
    """Returns the layer's function with its large inputs scaled down, and their weights up.

    A token's inputs share one scale, and a trained model has a few that dwarf the rest in every
    token. Inputs and weights then split that range evenly, as in SmoothQuant (Xiao et al. 2023).
    """
    kernel = np.asarray(tf.convert_to_tensor(layer.kernel), np.float32)
    inputs = np.maximum(mean_squares, np.median(mean_squares))  # A few texts leave many unused.
    weights = np.square(kernel).mean(axis=1)
    weights = np.maximum(weights, 1e-6 * weights.max())
    scales = np.asarray(((inputs + 1e-12) / (weights + 1e-12)) ** 0.25, np.float32)
    scaled = tf.constant(kernel * scales[:, None])  # Once, as ALBERT calls a layer many times.

    def call(x: tf.Tensor, training: bool = False) -> tf.Tensor:
        # The factors are a matrix of one row. The converter would fold a vector into the kernel.
        x = tf.cast(x, tf.float32) * (1 / scales[None])
        y = tf.matmul(x, scaled)
        return layer.activation(y if layer.bias is None else y + layer.bias)

    return call
