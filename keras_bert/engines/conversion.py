"""Hands a Keras model's graphs to TensorFlow's SavedModel writer and its TFLite converter."""

import contextlib

import keras
import tensorflow as tf
from absl import logging

from keras_bert.engines.engine import Forward
from keras_bert.io.quiet import silenced
from keras_bert.keras_compat.internals import sublayers
from keras_bert.text.tensors import Tensors


def weights_of(model: keras.Model) -> tf.Module:
    """Tracking the Keras model would store its weights twice, and fail in the server's loader."""
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    tables = (getattr(layer, "lookup_table", None) for layer in sublayers(model))
    module.tables = [x for x in tables if x is not None]  # Those of a user's `StringLookup`s.
    return module


def signature(
    function: Forward, specs: dict[str, tf.TensorSpec], name: str = "signature"
) -> tf.types.experimental.ConcreteFunction:
    """The TFLite converter takes a signature's `name` from its function."""

    def by_keyword(**inputs: tf.Tensor) -> Tensors:
        return function(inputs)

    by_keyword.__name__ = name
    return tf.function(by_keyword, autograph=False).get_concrete_function(**specs)


def converted(converter: tf.lite.TFLiteConverter) -> bytes:
    logger = logging.get_absl_logger()
    with silenced(), contextlib.ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)  # The converter leaves it at WARNING.
        return converter.convert()


def converted_in_float32(
    graph: tf.types.experimental.ConcreteFunction, model: keras.Model
) -> bytes:
    """For this process's own use: the weights follow the flatbuffer, which spares two copies."""
    converter = tf.lite.TFLiteConverter.from_concrete_functions([graph], weights_of(model))
    converter._experimental_use_buffer_offset = True  # A release that lacks it ignores it.
    return converted(converter)
