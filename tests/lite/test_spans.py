"""`lite` finds the tokens' characters and words that the graph's tokenizer does."""

import pytest

import keras_bert
from keras_bert.lite.spans import Spans
from keras_bert.lite.tokenizer import Tokenizer
from keras_bert.text.for_apps import files_for_apps
from tests.text import peer_tokenizers, small_tokenizers


def parts(spans):
    """What a tagger reads: where each word starts and ends."""
    found = []
    for start, end, begins_word in spans:
        found[len(found) - (not begins_word) :] = [(start if begins_word else found[-1][0], end)]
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
