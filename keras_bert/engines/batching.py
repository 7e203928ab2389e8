"""Runs a model on many sequences with little padding, eagerly or inside a graph."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from keras_bert.engines.engine import Forward
from keras_bert.text.tensors import TOKEN_INPUTS, Tensors

# From the lengths that are left, longest first, to the next batch's size.
NextRows = Callable[[Any], Any]


def in_sorted_batches(engine: Forward, inputs: Tensors, next_rows: NextRows) -> Tensors:
    """Returns `engine(inputs)`, computed in batches of similar lengths. It needs at least one row.

    The engine's outputs must have the same shape in every batch, apart from the number of rows.
    """
    if inputs["token_ids"].shape[0] == 1:
        return engine(inputs)
    lengths = tf.reduce_sum(inputs["padding_mask"], axis=1)
    lengths, order = tf.math.top_k(lengths, tf.size(lengths))  # Longest first.
    loop = _in_python if tf.executing_eagerly() else _in_graph
    joined = loop(engine, inputs, next_rows, lengths, order)
    places = tf.math.invert_permutation(order)
    return {name: tf.gather(tensor, places) for name, tensor in joined.items()}


def _cut(batch: dict[str, Any], length: Any) -> dict[str, Any]:
    return batch | {name: batch[name][:, :length] for name in TOKEN_INPUTS}


def _in_python(
    engine: Forward, inputs: Tensors, next_rows: NextRows, lengths: tf.Tensor, order: tf.Tensor
) -> Tensors:
    """NumPy makes the batches. Eager ops would add a tenth to a small model's time."""
    arrays, lengths, order = (
        {k: x.numpy() for k, x in inputs.items()},
        lengths.numpy(),
        order.numpy(),
    )
    start, parts = 0, []
    while start < len(order):
        rows = order[start : start + next_rows(lengths[start:])]
        batch = _cut({name: array[rows] for name, array in arrays.items()}, lengths[start])
        parts.append(engine({name: tf.constant(array) for name, array in batch.items()}))
        start += len(rows)
    return {name: tf.concat([part[name] for part in parts], 0) for name in parts[0]}


def _in_graph(
    engine: Forward, inputs: Tensors, next_rows: NextRows, lengths: tf.Tensor, order: tf.Tensor
) -> Tensors:
    rows = tf.size(order)

    def run(start: tf.Tensor) -> tuple[tf.Tensor, Tensors]:
        end = tf.minimum(start + next_rows(lengths[start:]), rows)
        batch = {name: tf.gather(tensor, order[start:end]) for name, tensor in inputs.items()}
        return end, engine(_cut(batch, lengths[start]))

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
