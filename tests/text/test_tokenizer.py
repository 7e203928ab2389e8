import dataclasses
import random

import numpy as np
import pytest
import tensorflow as tf

from keras_bert.errors import InputError
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from keras_bert.text.wordpiece import ops as wordpiece_ops
from tests.text.peer_tokenizers import (
    SPECIAL,
    TOKENS,
    WITH_MARKERS,
    differing,
    peer_ids,
    random_texts,
)

WORDS = "a b x . [ ] sep mask coop straße αβ naive un ##seen я ##я 한 \u1112 ##\u1161 ##\u11ab"


@pytest.fixture(scope="module")
def tokenizer():
    return BertTokenizer([*SPECIAL, *WORDS.split()], lowercase=True)


def spell(tokenizer, ids):
    return " ".join(tokenizer.vocabulary.tokens[index] for index in ids)


def pieces(tokenizer, text):
    return spell(tokenizer, tokenizer.encode([text]).to_list()[0])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Unseen.", "un ##seen ."),
        ("co\u00adop", "coop"),
        ("Straße", "straße"),
        ("한", "\u1112 ##\u1161 ##\u11ab"),
        ("я" * 100, "я" + " ##я" * 99),
        ("я" * 101, "[UNK]"),
        ("a [SEP] [MASK]", "a [ sep ] [ mask ]"),
        (" \t", ""),
    ],
)
def test_uncased_text_gives_berts_pieces(tokenizer, text, expected):
    assert pieces(tokenizer, text) == expected


@pytest.mark.parametrize(
    ("lowercase", "strip_accents", "expected"),
    [(True, None, "esta [UNK]"), (True, False, "está 한"), (False, None, "Está 한")],
)
def test_case_and_accents_are_separate_settings(lowercase, strip_accents, expected):
    tokens = [*SPECIAL, "esta", "está", "Está", "한"]
    tokenizer = BertTokenizer(tokens, lowercase=lowercase, strip_accents=strip_accents)
    assert pieces(tokenizer, "Está 한") == expected


@pytest.mark.parametrize(
    "vocabulary",
    [
        Vocabulary(tuple(TOKENS), lowercase=True, strip_accents=True),
        Vocabulary(tuple(TOKENS), lowercase=False, strip_accents=False),
        Vocabulary(tuple(TOKENS), lowercase=True, strip_accents=False, split_chinese=False),
        Vocabulary(tuple(TOKENS), True, True).with_words(["A-b", "a-bc", "[a b]", "你世", "Zé"]),
        WITH_MARKERS,
    ],
    ids=["uncased", "cased", "accents and Chinese kept", "added words", "markers"],
)
def test_random_texts_give_the_ids_of_tokenizers_in_small_and_large_batches(
    vocabulary, monkeypatch
):
    tokenizer = BertTokenizer(vocabulary)
    texts = random_texts(seed=0, count=3000)
    expected = peer_ids(vocabulary, texts)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)
    monkeypatch.setattr(wordpiece_ops, "CHUNK_BYTES", 30_000)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)


def test_offsets_count_characters_of_the_original_text(tokenizer):
    tokens = tokenizer.tokenize(["", "αβ naïve x", f"UNs\u00adeen {'b' * 101}."])
    assert tokens.starts.to_list() == [[], [0, 3, 9], [0, 2, 8, 109]]
    assert tokens.ends.to_list() == [[], [2, 8, 10], [2, 7, 109, 110]]
    assert tokens.begins_word.to_list() == [[], [True] * 3, [True, False, True, True]]


def test_in_random_texts_a_pieces_span_is_the_least_that_spells_it():
    vocabulary = Vocabulary(tuple(TOKENS), True, True).with_words(["[a b]"])
    texts = random_texts(seed=1, count=1000)
    results = (part.to_list() for part in BertTokenizer(vocabulary).encode_with_offsets(texts))

    def letters(text):
        return "".join(vocabulary.normalizer.words(text))

    for text, ids, starts, ends in zip(texts, *results, strict=True):
        assert (starts, ends) == (sorted(starts), sorted(ends))
        for index, start, end in zip(ids, starts, ends, strict=True):
            assert letters(text[start])
            assert letters(text[end - 1])
            if index != vocabulary.unk_id:
                piece = vocabulary.tokens[index].removeprefix("##")
                assert letters(piece) in letters(text[start:end])


def test_a_mask_is_kept_on_request_and_control_characters_cannot_pass_for_one(tokenizer):
    tokens = tokenizer.tokenize(["a [MASK].", "b[MASK][MASK] \x02\x03[mask]"], keep_mask=True)
    first, second = (spell(tokenizer, ids) for ids in tokens.ids.to_list())
    assert (first, second) == ("a [MASK] .", "b [MASK] [MASK] [ mask ]")
    assert (tokens.starts[0, 1], tokens.ends[0, 1]) == (2, 8)


def test_broken_utf8_is_dropped_in_small_and_large_batches(tokenizer, monkeypatch):
    assert tokenizer.encode([b"a \xff\xe2 b", "x\ud800"]).to_list() == [[5, 6], [7]]
    rng = random.Random(2)
    parts = [
        b"a",
        b"un",
        b"seen",
        b" ",
        b".",
        b"\xd1",
        b"\x8f",
        b"\xff",
        b"\xed\xa0\x80",
        b"\xe0\x80",
    ]
    texts = [b"".join(rng.choices(parts, k=8)) for _ in range(1000)]
    expected = peer_ids(tokenizer.vocabulary, [text.decode(errors="replace") for text in texts])
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)
    monkeypatch.setattr(wordpiece_ops, "CHUNK_BYTES", 5000)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)


def test_special_ids_come_from_the_vocabulary():
    tokenizer = BertTokenizer(["a", "[SEP]", "[CLS]", "[UNK]", "b", "[PAD]"])
    inputs = tokenizer(["a a", ""], ["b", "a"], max_length=7, padding="max_length")
    assert {name: tensor.numpy().tolist() for name, tensor in inputs.items()} == {
        "token_ids": [[2, 0, 0, 1, 4, 1, 5], [2, 1, 0, 1, 5, 5, 5]],
        "segment_ids": [[0, 0, 0, 0, 1, 1, 0], [0, 0, 1, 1, 0, 0, 0]],
        "padding_mask": [[1, 1, 1, 1, 1, 1, 0], [1, 1, 1, 1, 0, 0, 0]],
    }
    assert {tensor.dtype for tensor in inputs.values()} == {tf.int32}


def test_duplicate_empty_and_huge_tokens_shift_no_id():
    tokenizer = BertTokenizer([*SPECIAL, "a", "", "##", "я" * 200, "a", "b"])
    assert tokenizer.encode("a b").to_list() == [[9, 10]]


def test_a_models_added_token_is_one_id_even_inside_a_word():
    vocabulary = Vocabulary.from_tokens([*SPECIAL, "a", "[abstract]", "xy"])
    tokenizer = BertTokenizer(dataclasses.replace(vocabulary, added_tokens=("[abstract]", "xy")))
    assert pieces(tokenizer, "[Abstract]axya") == "[abstract] a xy a"


def test_a_call_truncates_to_512_by_default_and_takes_no_texts(tokenizer):
    assert tokenizer("a " * 600)["token_ids"].numpy().tolist() == [[2, *[5] * 510, 3]]
    assert tokenizer([])["token_ids"].shape[0] == 0


def test_decoding_joins_pieces_and_leaves_out_padding(tokenizer):
    ids = tokenizer(["Unseen a", "b"])["token_ids"]
    expected = [b"[CLS] unseen a [SEP]", b"[CLS] b [SEP]"]
    for form in (ids, ids.numpy(), ids.numpy().tolist()):
        assert tokenizer.decode(form).numpy().tolist() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"text_pairs": ["a", "b"]}, "1 texts and 2 text pairs"),
        ({"text_pairs": ["a"], "max_length": 2}, "Use 3 or more"),
        ({"padding": "left"}, "padding='left' is unknown"),
    ],
)
def test_a_wrong_call_is_refused(tokenizer, arguments, message):
    with pytest.raises(InputError, match=message):
        tokenizer(["a"], **arguments)


def test_in_a_dataset_a_fixed_length_is_known_statically(tokenizer):
    dataset = tf.data.Dataset.from_tensor_slices(["a", "b x"]).batch(2)
    dataset = dataset.map(lambda texts: tokenizer(texts, max_length=4, padding="max_length"))
    assert dataset.element_spec["token_ids"].shape.as_list() == [None, 4]
    np.testing.assert_array_equal(next(iter(dataset))["token_ids"], [[2, 5, 3, 0], [2, 6, 7, 3]])


def test_the_saved_length_is_the_default_of_a_call_and_is_written_back(tokenizer, tmp_path):
    BertTokenizer(tokenizer.vocabulary, max_length=5).save_pretrained(tmp_path / "first")
    BertTokenizer.from_pretrained(tmp_path / "first").save_pretrained(tmp_path / "second")
    again = BertTokenizer.from_pretrained(tmp_path / "second")
    assert again("a " * 9)["token_ids"].shape == (1, 5)
    assert again("a " * 9, max_length=7)["token_ids"].shape == (1, 7)


def test_saving_beside_older_files_is_refused_if_they_would_change_the_ids(tokenizer, tmp_path):
    (tmp_path / "special_tokens_map.json").write_text('{"mask_token": "[MASK]"}')
    (tmp_path / "added_tokens.json").write_text('{"covid": 6}')
    with pytest.raises(InputError, match=r"added_tokens\.json .*of another tokenizer"):
        tokenizer.save_pretrained(tmp_path)
    assert not (tmp_path / "vocab.txt").exists()
    (tmp_path / "added_tokens.json").unlink()
    tokenizer.save_pretrained(tmp_path)
    assert BertTokenizer.from_pretrained(tmp_path).vocabulary == tokenizer.vocabulary
