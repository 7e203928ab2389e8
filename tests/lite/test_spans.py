"""`lite` finds the tokens' characters and words that the graph's tokenizer does."""

import pytest

import keras_bert
from keras_bert.lite.spans import Spans
from keras_bert.lite.tokenizer import Tokenizer
from keras_bert.text.for_apps import files_for_apps
from tests.text import peer_tokenizers, small_tokenizers


def parts(spans):
    """What a tagger reads: each word's first piece, and where the word starts and ends."""
    found = []
    for index, (start, end, begins_word) in enumerate(spans):
        found.append((index, start, end) if begins_word else (*found.pop()[:2], end))
    return found


def differing(tokenizer, texts):
    lite = Tokenizer(files_for_apps(tokenizer))
    spans, columns = Spans(lite), [x.to_list() for x in tokenizer.tokenize(texts)]
    return [
        text
        for text, ids, *expected in zip(texts, *columns, strict=True)
        if lite.encode(text) != ids or parts(spans(text, ids)) != parts(zip(*expected, strict=True))
    ]


def test_wordpiece_with_markers_on_random_texts():
    tokenizer = keras_bert.BertTokenizer(peer_tokenizers.WITH_MARKERS)
    assert differing(tokenizer, peer_tokenizers.random_texts(0, 1000))[:3] == []


@pytest.mark.parametrize("kind", small_tokenizers.KINDS)
def test_each_family_on_awkward_texts(kind, tmp_path):
    tokenizer = keras_bert.BertTokenizer.from_pretrained(small_tokenizers.write(kind, tmp_path))
    texts = ["", "  ", " Paris ", "“你好” films,  in\tRome.\n", "cafe\u0301 café 😀😀 ﬁlm ½ <s>"]
    texts += ["``Paris'' ```in''''' Rome \u00b4 İz"]
    assert differing(tokenizer, [*texts, "\u1100\u1161\u11a8 각 co\xadop a\u200bb $566.29"]) == []


@pytest.mark.parametrize("kind", small_tokenizers.KINDS)
def test_each_family_on_every_kind_of_white_space(kind, tmp_path):
    tokenizer = keras_bert.BertTokenizer.from_pretrained(small_tokenizers.write(kind, tmp_path))
    gaps = [*" \t\n\r\x0b\x85\xa0\u2028\u3000\u200b", "\r\n", "  ", " \n", "\n\n", " \u200b"]
    forms = ["in{0}Z", "in{0}Rome", "{0}Z in{0}", "in.{0}你好", "in{0}東 Z"]
    assert differing(tokenizer, [form.format(gap) for form in forms for gap in gaps]) == []


def test_a_lone_space_mark_begins_its_word_whatever_white_space_it_was(tmp_path):
    folder = small_tokenizers.write("deberta-v3", tmp_path)
    texts = [f"in{gap}Z" for gap in (" ", "\t", "\n", "\r\n", "\xa0")]
    tokens = keras_bert.BertTokenizer.from_pretrained(folder).tokenize(texts)
    assert tokens.begins_word.to_list() == [[True, True, False]] * 5  # ▁in ▁ Z


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize(
    "name",
    [
        "dslim/bert-base-NER",
        "sentence-transformers/all-mpnet-base-v2",
        "distilbert/distilroberta-base",
        "answerdotai/ModernBERT-base",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "albert/albert-base-v2",
    ],
)
def test_real_tokenizers_on_real_texts(name, real_data):
    texts = peer_tokenizers.real_texts(real_data)[::12]
    assert differing(keras_bert.BertTokenizer.from_pretrained(name), texts)[:3] == []
