"""From token ids to the model's inputs: truncation, special tokens, padding, sliding windows."""

from typing import NamedTuple

import tensorflow as tf

from keras_bert.text.template import TextSlices
from keras_bert.text.tensors import Tensors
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


def truncate_to_fit(
    vocabulary: Vocabulary, max_length: int | tf.Tensor, *texts: tf.RaggedTensor
) -> tuple[tf.RaggedTensor, ...]:
    """Cuts one text or two, so that no sequence with its special tokens is over `max_length`."""
    budget = vocabulary.template.room(max_length, len(texts))
    return truncate_pair(texts[0], texts[1], budget) if texts[1:] else (truncate(texts[0], budget),)


def join(vocabulary: Vocabulary, *texts: tf.RaggedTensor, length: int | tf.Tensor = 0) -> Tensors:
    """Puts one text or two into the template, padded to the longest row and at least `length`."""
    template, slices = vocabulary.template, []
    ids: list[tf.Tensor] = []
    for text in texts:
        starts = tf.cast(text.row_starts(), tf.int32) + sum(map(tf.size, ids))
        slices.append(TextSlices(starts[:, None], _lengths(text)[:, None]))
        ids.append(tf.cast(text.values, tf.int32))
    longest = tf.reduce_max(template.length(*map(_lengths, texts)))
    inputs = template.arrange(tf, tf.range(tf.maximum(longest, length))[None], *slices)
    flat_list = tf.concat([vocabulary.template_ids, *ids], axis=0)
    return inputs | {"token_ids": tf.gather(flat_list, inputs["token_ids"])}


class Windows(NamedTuple):
    inputs: dict[str, tf.Tensor]  # The model's three, [windows, length].
    text_index: tf.Tensor  # [windows]: the text that each comes from
    token_index: tf.Tensor  # [windows, length]: an index into all texts' tokens; -1 for others
    is_best: tf.Tensor  # [windows, length]: no other window gives this token more context


def sliding_windows(
    vocabulary: Vocabulary,
    ids: tf.RaggedTensor,
    max_length: int,
    stride: int | None = None,
    prefix: tf.RaggedTensor | None = None,
) -> Windows:
    """Covers each text with `[CLS] window [SEP]`, or with `[CLS] prefix [SEP] window [SEP]`.

    `stride` is the step between windows, and shrinks to their size so that no token is skipped. The
    default is half a window. An empty text gets one empty window.
    """
    sizes = tf.cast(ids.row_lengths(), tf.int32)  # [texts]
    template, has_prefix = vocabulary.template, prefix is not None
    taken = tf.zeros_like(sizes) if prefix is None else tf.cast(prefix.row_lengths(), tf.int32)
    offsets = tf.zeros_like(sizes) + template.start_after(taken if has_prefix else None)
    rooms = template.room(max_length, 1 + has_prefix) - taken
    stride = stride or max(template.room(max_length) // 2, 1)
    steps = tf.minimum(stride, rooms)
    numbers = tf.ragged.range(1 + (tf.maximum(sizes - rooms, 0) + steps - 1) // steps)
    text_index = tf.cast(numbers.value_rowids(), tf.int32)

    skipped = numbers.values * tf.gather(steps, text_index)  # [windows]
    lengths = tf.minimum(tf.gather(rooms, text_index), tf.gather(sizes, text_index) - skipped)
    starts = tf.gather(tf.cast(ids.row_starts(), tf.int32), text_index) + skipped
    pieces = tf.gather(ids.values, tf.ragged.range(starts, starts + lengths))
    parts = (pieces,) if prefix is None else (tf.gather(prefix, text_index), pieces)
    inputs = join(vocabulary, *parts)

    left = tf.range(tf.shape(inputs["token_ids"])[1]) - tf.gather(offsets, text_index)[:, None]
    right = lengths[:, None] - 1 - left  # [windows, length]: tokens on either side
    token_index = tf.where((left >= 0) & (right >= 0), starts[:, None] + left, -1)
    # Google's min(left, right) + 0.01 * length, in whole numbers.
    context = 100 * tf.minimum(left, right) + lengths[:, None]
    return Windows(
        inputs, text_index, token_index, _is_best(token_index, context, tf.size(ids.values))
    )


def _is_best(token_index: tf.Tensor, context: tf.Tensor, tokens: tf.Tensor) -> tf.Tensor:
    """Marks one place for each token: that with the most context, or the first of equals."""
    windows = tf.shape(token_index, tf.int64)[0]
    rank = tf.cast(context, tf.int64) * windows - tf.range(windows)[:, None]
    best = tf.math.unsorted_segment_max(rank, token_index + 1, tokens + 1)
    return (token_index >= 0) & tf.equal(rank, tf.gather(best, token_index + 1))


def best_places(windows: Windows) -> tf.Tensor:
    """Returns each token's best (window, position), [tokens, 2], in the tokens' order."""
    places = tf.where(windows.is_best)
    return tf.gather(places, tf.math.invert_permutation(tf.gather_nd(windows.token_index, places)))


def head_and_tail(ids: tf.RaggedTensor, budget: int) -> tf.RaggedTensor:
    """Keeps a quarter from the start and the rest from the end, the best of Sun et al. 2019."""
    sizes = ids.row_lengths()
    positions = tf.ragged.range(tf.minimum(sizes, budget))
    rows = positions.value_rowids()
    dropped = tf.gather(tf.maximum(sizes - budget, 0), rows)
    kept = positions.values + tf.where(positions.values < budget // 4, 0 * dropped, dropped)
    return positions.with_values(tf.gather(ids.values, tf.gather(ids.row_starts(), rows) + kept))
