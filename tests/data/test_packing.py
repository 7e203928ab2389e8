import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from keras_bert.data.batches import Examples
from keras_bert.data.packing import pack


def mask_of(lengths):
    return np.arange(max(*lengths, 1)) < np.array(lengths)[:, None]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=50))
def test_each_token_is_packed_once_and_each_sequence_stays_in_one_row(lengths):
    mask = mask_of(lengths)
    layout = pack(mask)
    packed, slots = layout["packed_tokens"], layout["token_slots"]
    assert sorted(packed[packed >= 0]) == list(np.flatnonzero(mask))
    assert list(packed.ravel()[slots[mask]]) == list(np.flatnonzero(mask))
    for places, length in zip(slots, lengths, strict=True):
        assert len(set(places[:length] // packed.shape[1])) <= 1


def test_a_typical_batch_is_nearly_all_real_tokens():
    lengths = np.random.default_rng(0).integers(5, 60, 32)
    assert lengths.sum() / pack(mask_of(lengths))["packed_tokens"].size > 0.95


def test_every_pass_draws_each_example_once_and_a_cursor_continues_the_stream():
    examples = Examples({"token_ids": np.arange(10)})
    stream = examples.batches(4, seed=1)
    drawn = [next(stream) for _ in range(5)]
    first, second = np.concatenate([batch["token_ids"] for batch, _ in drawn]).reshape(2, 10)
    assert sorted(first) == sorted(second) == list(range(10))
    assert list(first) != list(second)
    resumed, _ = next(examples.batches(4, seed=1, cursor=drawn[2][1]))
    assert list(resumed["token_ids"]) == list(drawn[3][0]["token_ids"])
