"""Runs a model on many sequences with little padding, eagerly or inside a graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_bert.text.tensors import TOKEN_INPUTS, Tensors


def in_sorted_batches(
    engine: Callable[[Tensors], Tensors],
    inputs: Tensors,
    next_rows: Callable[[tf.Tensor], tf.Tensor | int],
) -> Tensors:
    """Returns `engine(inputs)`, computed in batches of similar lengths. It needs at least one row.

    `next_rows` takes the lengths that are left, longest first, and returns the next batch's size.
    The engine's outputs must have the same shape in every batch, apart from the number of rows.
    """
    if inputs["token_ids"].shape[0] == 1:
        return engine(inputs)
    lengths = tf.reduce_sum(inputs["padding_mask"], axis=1)
    rows = tf.size(lengths)
    lengths, order = tf.math.top_k(lengths, rows)  # Longest first.

    def run(start: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        longest, end = lengths[start], tf.minimum(start + next_rows(lengths[start:]), rows)
        batch = {name: tf.gather(tensor, order[start:end]) for name, tensor in inputs.items()}
        return end, engine(batch | {name: batch[name][:, :longest] for name in TOKEN_INPUTS})

    joined = _concatenated(run, rows)
    places = tf.math.invert_permutation(order)
    return {name: tf.gather(tensor, places) for name, tensor in joined.items()}


def _concatenated(
    run: Callable[[tf.Tensor], tuple[tf.Tensor, Tensors]], rows: tf.Tensor
) -> Tensors:
    """Calls `run(start) -> (end, outputs)` until `rows` are done, and joins the outputs."""
    if tf.executing_eagerly():
        start, parts = tf.constant(0), []
        while start < rows:
            start, outputs = run(start)
            parts.append(outputs)
        return {name: tf.concat([part[name] for part in parts], 0) for name in parts[0]}

    step = tf.function(run, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int32))

    def body(start: tf.Tensor, arrays: dict[str, tf.TensorArray]) -> tuple[Any, Any]:
        end, outputs = step(start)
        return end, {name: old.write(old.size(), outputs[name]) for name, old in arrays.items()}

    empty = {
        name: tf.TensorArray(
            spec.dtype, 0, dynamic_size=True, infer_shape=False, element_shape=spec.shape
        )
        for name, spec in step.structured_outputs[1].items()
    }
    _, arrays = tf.while_loop(
        lambda start, _: start < rows, body, (0, empty), parallel_iterations=1
    )
    return {name: array.concat() for name, array in arrays.items()}


def widened(tensor: tf.Tensor, width: int | tf.Tensor) -> tf.Tensor:
    """Pads axis 1 with zeros to at least `width`."""
    paddings: list[list[Any]] = [[0, 0] for _ in tensor.shape]
    paddings[1][1] = tf.maximum(width - tf.shape(tensor)[1], 0)
    return tf.pad(tensor, paddings, constant_values=tf.zeros([], tensor.dtype))


def resized(tensor: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    """Pads or cuts axis 1 to `width`. An engine of fixed length returns more than it was given."""
    return widened(tensor[:, :width], width)


def by_row(items: Tensors, rows: tf.Tensor, count: tf.Tensor) -> Tensors:
    """[items, ...] -> padded [count, most items, ...], and `count`. `rows` is in rising order."""
    layout = tf.RaggedTensor.from_value_rowids(
        rows, rows, tf.cast(count, rows.dtype), validate=False
    )
    padded = {name: layout.with_values(values).to_tensor() for name, values in items.items()}
    return padded | {"count": tf.cast(layout.row_lengths(), tf.int32)}
