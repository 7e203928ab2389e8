"""BPE and Unigram vocabularies, whose special ids lie anywhere and whose words have no "##"."""

import numpy as np
import pytest

from keras_bert.data.pretraining.shards import read_vocabulary, write_shards
from keras_bert.data.pretraining.stream import ExampleConfig, PretrainingData
from keras_bert.text.tokenizer import BertTokenizer
from tests.text import small_tokenizers

LINE = "Paris was dully films"


@pytest.mark.parametrize("kind", ["roberta", "modernbert", "xlm-roberta", "mpnet"])
def test_shards_and_text_give_the_same_whole_word_masks(kind, tmp_path):
    tokenizer = BertTokenizer.from_pretrained(small_tokenizers.write(kind, tmp_path / kind))
    vocabulary, text, shard = tokenizer.vocabulary, str(tmp_path / "a.txt"), str(tmp_path / "a")
    (tmp_path / "a.txt").write_text(f" {LINE} \n{LINE}\n")
    write_shards(text, [shard], tokenizer)
    assert read_vocabulary(shard).fingerprint == vocabulary.fingerprint

    how = {"masked_lm_prob": 0.3, "short_seq_prob": 0, "do_whole_word_mask": True}
    recipe = ExampleConfig(max_seq_length=48, next_sentence=False, **how)
    batch, of_shard = (
        next(PretrainingData(path, tokenizer, recipe).batches(16, seed=0))[0]
        for path in (text, shard)
    )
    np.testing.assert_equal(of_shard, batch)

    expected = tokenizer([f"{LINE} {LINE}"], max_length=48, padding="max_length")["token_ids"][0]
    word = np.cumsum(tokenizer.tokenize([f"{LINE} {LINE}"]).begins_word[0].numpy().astype(int))
    assert len(set(word)) == 8 < len(word)
    names = ("token_ids", "mask_positions", "masked_ids", "mask_weights")
    for ids, positions, targets, weights in zip(*map(batch.get, names), strict=True):
        chosen = positions[weights > 0]
        assert list(np.flatnonzero(np.isin(word, word[chosen - 1])) + 1) == list(chosen) != []
        assert set(ids[chosen]) & set(vocabulary.special_ids) <= {vocabulary.mask_id}
        ids[chosen] = targets[weights > 0]
        np.testing.assert_array_equal(ids, expected)
