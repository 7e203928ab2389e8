import numpy as np
import pytest

from keras_bert.data.pretraining.masking import ExampleConfig, Masker
from keras_bert.errors import InputError
from keras_bert.text.vocabulary import Vocabulary

UNK, CLS, SEP, PAD, MASK, _, S, ING, _, PLAY = range(10)


def mask(vocabulary, token_ids, **recipe):
    token_ids = np.array(token_ids, np.int32)
    batch = {"token_ids": token_ids, "padding_mask": np.int32(token_ids != PAD)}
    masker = Masker(vocabulary, ExampleConfig(max_seq_length=token_ids.shape[1], **recipe))
    return masker(batch, np.random.default_rng(0))


def test_15_percent_are_chosen_and_split_80_10_10(tokenizer):
    original = np.random.default_rng(0).integers(10, 2000, (8000, 128))
    original[:, [0, 5, 60, 127]] = CLS, UNK, SEP, SEP
    batch = mask(tokenizer.vocabulary, original)
    assert (batch["mask_weights"] == [1] * 19 + [0]).all()
    positions, targets = batch["mask_positions"][:, :19], batch["masked_ids"][:, :19]
    assert (np.take_along_axis(original, positions, 1) == targets).all()
    assert set(positions.flat) == set(range(128)) - {0, 5, 60, 127}

    shown = np.take_along_axis(batch["token_ids"], positions, 1)
    assert (shown == MASK).mean() == pytest.approx(0.8, abs=0.005)
    assert (shown == targets).mean() == pytest.approx(0.1, abs=0.005)
    assert not np.isin(shown, [UNK, CLS, SEP, PAD]).any()
    assert (batch["token_ids"] != original).sum() == (shown != targets).sum()


def test_the_quota_is_at_least_one_and_at_most_the_limit(tokenizer):
    rows = [[CLS, *[PLAY] * n, SEP, *[PAD] * (62 - n)] for n in (0, 1, 18, 62)]
    batch = mask(tokenizer.vocabulary, rows, max_predictions_per_seq=5)
    assert batch["mask_weights"].sum(1).tolist() == [0, 1, 3, 5]


def test_whole_words_are_chosen_together_and_fill_the_quota(tokenizer):
    row = [CLS, *[PLAY, ING, S, PLAY, PLAY, S] * 21, SEP]
    word = np.cumsum(~np.isin(row, [ING, S]))
    batch = mask(tokenizer.vocabulary, [row] * 200, do_whole_word_mask=True)
    for positions, weights in zip(batch["mask_positions"], batch["mask_weights"], strict=True):
        chosen = positions[weights > 0]
        assert np.flatnonzero(np.isin(word, word[chosen])).tolist() == chosen.tolist()
    assert (batch["mask_weights"].sum(1) == 19).all()


def test_a_vocabulary_without_a_mask_token_is_refused():
    with pytest.raises(InputError, match=r"\[MASK\]"):
        Masker(Vocabulary.from_tokens(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "a"]), ExampleConfig())
