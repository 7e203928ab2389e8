import numpy as np
import tensorflow as tf
from hypothesis import example, given, settings
from hypothesis import strategies as st

from keras_bert.text.sequences import best_places, head_and_tail, sliding_windows
from keras_bert.text.vocabulary import Vocabulary
from tests.support import TOKENS

VOCABULARY = Vocabulary.from_tokens(TOKENS)


def ragged(sizes):
    """Every id is different, and above the special ones."""
    return tf.RaggedTensor.from_row_lengths(tf.range(100, 100 + sum(sizes)), sizes)


def googles_spans(size, room, stride):
    spans, start = [], 0
    while True:
        spans.append(range(start, min(start + room, size)))
        if start + room >= size:
            return spans
        start += min(room, stride)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(
    st.lists(st.integers(0, 60), min_size=1, max_size=3),
    st.integers(0, 4),
    st.integers(8, 24),
    st.integers(1, 30),
)
@example([157], 11, 128, 128)
def test_each_token_is_read_from_the_window_with_most_context(sizes, question, length, stride):
    windows = sliding_windows(
        VOCABULARY, ragged(sizes), length, stride, ragged([question] * len(sizes))
    )
    ids, places = windows.inputs["token_ids"].numpy(), best_places(windows).numpy()
    assert ids.shape[1] <= length
    assert list(ids[tuple(places.T)]) == list(range(100, 100 + sum(sizes)))

    expected, first_window = [], 0
    for size in sizes:
        spans = googles_spans(size, length - question - 3, stride)
        for token in range(size):
            context = [
                min(token - span[0], span[-1] - token) + 0.01 * len(span) if token in span else -1
                for span in spans
            ]
            expected.append(first_window + np.argmax(np.round(context, 6)))
        first_window += len(spans)
    assert list(places[:, 0]) == expected
    assert len(ids) == first_window


def test_head_and_tail_keeps_a_quarter_and_three_quarters():
    kept = head_and_tail(ragged([20, 3]), 8) - 100
    assert kept.to_list() == [[0, 1, 14, 15, 16, 17, 18, 19], [20, 21, 22]]
