"""Texts as tensors, and spans of them. Positions count characters, as Python's do."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import keras
import numpy as np
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.io.text_files import MAX_TEXT_BYTES
from keras_bert.text.tensors import running_total

# One text, or a list, array, series or tensor of texts.
Texts: TypeAlias = str | bytes | Iterable[object] | tf.Tensor

# No UTF-8 text holds this byte, so it can mark the places where one is to be split.
SEPARATOR = b"\xff"


def _to_bytes(text: object, index: int) -> bytes:
    if isinstance(text, str):
        try:
            encoded = text.encode()
        except UnicodeEncodeError:  # It holds a lone surrogate.
            encoded = re.sub("[\ud800-\udfff]", "\ufffd", text).encode()
        text = encoded
    if not isinstance(text, bytes):
        raise InputError(
            f"The text at index {index} is {text!r:.40}, not a string. Pass a flat list of "
            'strings, with "" for a missing text.'
        )
    if len(text) > MAX_TEXT_BYTES:
        raise InputError(
            f"The text at index {index} has {len(text):,} bytes, over the limit of "
            f"{MAX_TEXT_BYTES:,}. Split it."
        )
    return text


def _refuse_other_collections(texts: Texts) -> None:
    """Iterating over a table gives its columns' names or its rows, and a set has no order."""
    kind = type(texts).__name__
    columns = getattr(texts, "column_names", getattr(texts, "columns", None))
    if isinstance(texts, Mapping) or columns is not None:
        names = list(texts if columns is None else columns)
        name = "text" if "text" in names or not names else names[0]
        raise InputError(
            f"The texts are a {kind}, not a list of strings. Pass one of its columns, such as "
            f"texts[{name!r:.40}], and the second texts of pairs as a second argument."
        )
    if isinstance(texts, set | frozenset):
        raise InputError(
            f"The texts are a {kind}, which has no order for the results to follow. Pass a list."
        )


def _table_of_texts(shape: object) -> InputError:
    return InputError(
        f"The texts have the shape {shape}, not one dimension. Pass one column, such as "
        "texts[:, 0], and the second texts of pairs as a second argument."
    )


def to_tensor(texts: Texts) -> tf.Tensor:
    """Returns one text, or a list, array, series or tensor of texts, as a tensor [batch].

    The shape [batch, 1], which Keras gives a column of texts, is taken too.

    >>> to_tensor("One text").numpy().tolist()
    [b'One text']
    """
    if keras.backend.is_keras_tensor(texts):
        raise InputError("Of all ways to tokenize, only tokenizer(texts) takes a keras.Input.")
    _refuse_other_collections(texts)
    batch: Any = texts  # Arrays, series and tensors are told apart by their attributes.
    if tf.is_tensor(batch):
        if batch.dtype != tf.string:
            raise InputError(f"The texts are a tensor of {batch.dtype.name}. Pass strings.")
        if tf.is_symbolic_tensor(batch) or not tf.executing_eagerly():
            if (batch.shape.rank or 0) > 1 and batch.shape[1:].num_elements() != 1:
                raise _table_of_texts(batch.shape)
            return tf.reshape(batch, [-1])
        batch = batch.numpy()
    if getattr(batch, "ndim", 1) > 1:
        if batch.shape[1:] != (1,):
            raise _table_of_texts(batch.shape)
        batch = np.ravel(batch)
    if hasattr(batch, "to_pylist"):  # An Arrow column.
        batch = batch.to_pylist()
    if isinstance(batch, np.ndarray):
        batch = batch.tolist()
    if isinstance(batch, str | bytes) or not np.iterable(batch):
        batch = [batch]
    encoded = [_to_bytes(text, index) for index, text in enumerate(batch)]
    return tf.constant(np.array(encoded, object), tf.string)


def valid_utf8(texts: tf.Tensor) -> tf.Tensor:
    """Returns `texts` with U+FFFD for broken UTF-8."""
    return tf.strings.unicode_transcode(texts, "UTF-8", "UTF-8")


def code_points(texts: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns all texts' code points [characters] and where each text starts [batch + 1].

    Broken UTF-8 gives U+FFFD.
    """
    row_splits, codes = tf.raw_ops.UnicodeDecode(
        input=texts, input_encoding="UTF-8", Tsplits=tf.int64
    )
    return codes, tf.cast(row_splits, tf.int32)


def utf8_widths(codes: tf.Tensor) -> tf.Tensor:
    """Returns each code point's number of bytes."""
    return 1 + sum(tf.cast(codes >= limit, tf.int32) for limit in (0x80, 0x800, 0x10000))


def substrings(texts: tf.Tensor, rows: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor) -> tf.Tensor:
    """Returns `texts[rows[i]][starts[i]:ends[i]]` for each `i`, as valid UTF-8."""
    texts = valid_utf8(texts)
    codes, row_splits = code_points(texts)
    byte_offsets = running_total(utf8_widths(codes))  # [characters + 1]

    first, last = tf.gather(row_splits, rows), tf.gather(row_splits[1:], rows)  # [spans]
    starts = tf.clip_by_value(first + tf.cast(starts, tf.int32), first, last)
    ends = tf.clip_by_value(first + tf.cast(ends, tf.int32), starts, last)
    starts, ends = tf.gather(byte_offsets, starts), tf.gather(byte_offsets, ends)
    # Cutting from one joined string saves a copy of its text for each span.
    return tf.strings.substr(tf.strings.reduce_join(texts)[None], starts, ends - starts)
