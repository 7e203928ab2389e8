"""From ids to the model's inputs: truncation, [CLS] and [SEP], padding."""

import tensorflow as tf

from keras_bert.text.vocabulary import Vocabulary


def _lengths(rows: tf.RaggedTensor) -> tf.Tensor:
    return tf.cast(rows.row_lengths(), tf.int32)


def truncate(rows: tf.RaggedTensor, budget: int | tf.Tensor) -> tf.RaggedTensor:
    """Cuts each row to `budget` tokens: one number, or one for each row."""
    starts = rows.row_starts()
    lengths = tf.minimum(rows.row_lengths(), tf.cast(budget, starts.dtype))
    positions = tf.ragged.range(starts, starts + lengths)
    return positions.with_values(tf.gather(rows.values, positions.values))


def truncate_pair(
    first: tf.RaggedTensor, second: tf.RaggedTensor, budget: int | tf.Tensor
) -> tuple[tf.RaggedTensor, tf.RaggedTensor]:
    """Cuts each pair to `budget` tokens in all.

    Google's loop drops the last token of the longer text, or of the second in a tie. So the first
    keeps what the second leaves, and at least the larger half: 9 and 9 in 7 become 4 and 3.
    """
    budget = tf.cast(budget, tf.int32)
    room = tf.maximum(budget - _lengths(second), (budget + 1) // 2)  # [batch]
    first = truncate(first, room)
    return first, truncate(second, budget - _lengths(first))


def join(
    vocabulary: Vocabulary,
    first: tf.RaggedTensor,
    second: tf.RaggedTensor | None = None,
    *,
    length: int | tf.Tensor | None = None,
) -> dict[str, tf.Tensor]:
    """Returns `[CLS] first [SEP] second [SEP]`, padded to the longest row or to `length`.

    The texts must be short enough for `length` already.
    """
    first_end = _lengths(first)[:, None] + 2  # [batch, 1]
    end = first_end if second is None else first_end + _lengths(second)[:, None] + 1
    if length is None:
        length = tf.maximum(tf.reduce_max(end), 0)  # The maximum of no rows is hugely negative.
    positions = tf.range(length)[None]  # [1, length]
    is_real = positions < end  # [batch, length]
    is_second = is_real & (positions >= first_end)

    # Every position is read from one flat list: [PAD], [CLS], [SEP], then the texts' ids.
    source = [
        [vocabulary.pad_id, vocabulary.cls_id, vocabulary.sep_id],
        tf.cast(first.values, tf.int32),
    ]
    index = 3 + tf.cast(first.row_starts(), tf.int32)[:, None] + positions - 1
    if second is not None:
        source.append(tf.cast(second.values, tf.int32))
        starts = 3 + tf.size(first.values) + tf.cast(second.row_starts(), tf.int32)[:, None]
        index = tf.where(is_second, starts + positions - first_end, index)
    index = tf.where(tf.equal(positions, first_end - 1) | tf.equal(positions, end - 1), 2, index)
    index = tf.where(is_real, tf.where(tf.equal(positions, 0), 1, index), 0)
    return {
        "token_ids": tf.gather(tf.concat(source, axis=0), index),
        "segment_ids": tf.cast(is_second, tf.int32),
        "padding_mask": tf.cast(is_real, tf.int32),
    }
