"""The tensors that pass between the tokenizer's steps and on to a model, and helpers for them."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

Tensors = dict[str, tf.Tensor]

TOKEN_INPUTS = ("token_ids", "segment_ids", "padding_mask")


class Tokens(NamedTuple):
    """The tokens of a batch of texts. Each field is ragged, [batch, tokens]."""

    ids: tf.RaggedTensor
    starts: tf.RaggedTensor  # In characters of the original text.
    ends: tf.RaggedTensor
    begins_word: tf.RaggedTensor  # False for a piece that continues a word, as "##ly" does.


# Takes a string tensor [batch].
Tokenize = Callable[[tf.Tensor], Tokens]


def as_graph(function: Callable[..., Any], *signature: Any) -> Any:
    """Returns `function` as a graph that is traced once, at its first call."""
    # Without the partial, TensorFlow takes several graphs for one that retraces, and warns.
    return tf.function(functools.partial(function), input_signature=signature, autograph=False)


def shifted(values: tf.Tensor) -> tf.Tensor:
    """Returns the value before each one, with zero for the first."""
    return tf.concat([tf.zeros([1], values.dtype), values], 0)[:-1]


def running_total(values: tf.Tensor) -> tf.Tensor:
    """Returns the sum before each value, and the whole sum.

    >>> running_total(tf.constant([3, 1, 2])).numpy().tolist()
    [0, 3, 4, 6]
    """
    return tf.pad(tf.cumsum(values), [[1, 0]])


def first_of_each_row(rows: tf.Tensor, texts: tf.Tensor) -> tf.Tensor:
    """Returns where each text starts [batch + 1] among parts whose `rows` name their texts.

    >>> first_of_each_row(tf.constant([0, 0, 2]), tf.constant(["a b", "", "c"])).numpy().tolist()
    [0, 2, 2, 3]
    """
    return tf.searchsorted(rows, tf.range(tf.size(texts, rows.dtype) + 1))


class Lookup:
    """Maps integers to integers, and a missing key to -1.

    It is made of constants, because TensorFlow's own tables are resources that a SavedModel would
    have to track.
    """

    def __init__(self, table: Mapping[int, int]) -> None:
        keys = sorted(table)
        self._keys = tf.constant(np.array([*keys, 2**63 - 1], np.int64))
        self._values = tf.constant(np.array([*(table[key] for key in keys), -1], np.int32))

    def __call__(self, keys: tf.Tensor) -> tf.Tensor:
        keys = tf.cast(keys, tf.int64)
        places = tf.searchsorted(self._keys, keys)
        is_found = tf.equal(tf.gather(self._keys, places), keys)
        return tf.where(is_found, tf.gather(self._values, places), -1)


def is_in(codes: tf.Tensor, spans: Sequence[range]) -> tf.Tensor:
    """Returns whether each code point lies in one of `spans`, which don't overlap."""
    bounds = sorted(bound for span in spans for bound in (span.start, span.stop))
    return tf.equal(tf.searchsorted(np.array(bounds, np.int32), codes, side="right") % 2, 1)


def pair_key(first: tf.Tensor | int, second: tf.Tensor | int) -> tf.Tensor | int:
    """Returns one number for two code points, or for a key and a further code point."""
    if tf.is_tensor(first):
        first, second = tf.cast(first, tf.int64), tf.cast(second, tf.int64)
    return (first + 1) * 0x110000 + second
