"""Constrained Viterbi decoding as graph code, for many texts at once and with no padding.

Step `t` takes the `t`th part of each text that has one. The texts are in order of length, so those
of a step are the first of the step before:

    texts    a0 a1 a2 / b0 / c0 c1        steps    a0 c0 b0 / a1 c1 / a2
"""

import numpy as np
import tensorflow as tf


def viterbi(logits: tf.Tensor, rows: tf.Tensor, transitions: np.ndarray) -> tf.Tensor:
    """Does what `lite.entities.viterbi` does. `rows` is each part's text, in rising order."""
    edge = len(transitions) - 1
    # One more text, of one part, means that there is always a step.
    logits = tf.pad(logits, [[0, 1], [0, 0]])  # [parts, tags]
    lengths = tf.concat([tf.math.bincount(tf.cast(rows, tf.int32)), [1]], 0)  # [texts]
    firsts = tf.cumsum(lengths, exclusive=True)
    lengths, order = tf.math.top_k(lengths, tf.size(lengths))
    firsts, steps = tf.gather(firsts, order), lengths[0]

    def parts_of(step: tf.Tensor) -> tf.Tensor:
        return firsts[: tf.math.count_nonzero(lengths > step, dtype=tf.int32)] + step

    def forward(step: tf.Tensor, arriving: tf.Tensor, totals: tf.TensorArray) -> tuple:
        parts = parts_of(step)
        total = arriving[: tf.size(parts)] + tf.gather(logits, parts)  # [texts, tags]
        total -= tf.reduce_max(total, axis=1, keepdims=True)
        arriving = tf.reduce_max(total[:, :, None] + transitions[:-1, :-1], axis=1)
        return step + 1, tf.ensure_shape(arriving, [None, edge]), totals.write(step, total)

    def backward(step: tf.Tensor, following: tf.Tensor, chosen: tf.TensorArray) -> tuple:
        total, parts = totals.read(step), parts_of(step)
        ending = tf.fill([tf.size(parts) - tf.size(following)], edge)
        onwards = tf.gather(transitions[:-1].T, tf.concat([following, ending], 0))
        tags = tf.argmax(total + onwards, axis=1, output_type=tf.int32)
        return step - 1, tags, chosen.write(step, tf.stack([parts, tags], 1))

    def array(dtype: tf.DType, width: int) -> tf.TensorArray:
        return tf.TensorArray(dtype, steps, infer_shape=False, element_shape=[None, width])

    arriving = tf.tile(transitions[-1:, :-1], [tf.size(lengths), 1])
    _, _, totals = tf.while_loop(
        lambda step, *_: step < steps, forward, (0, arriving, array(tf.float32, edge))
    )
    _, _, chosen = tf.while_loop(
        lambda step, *_: step >= 0,
        backward,
        (steps - 1, firsts[:0], array(tf.int32, 2)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None]), None),
    )
    parts, tags = tf.unstack(chosen.concat(), axis=1, num=2)
    return tf.scatter_nd(parts[:, None], tags, tf.shape(parts))[:-1]
