"""Real vocabularies and real text, against Hugging Face's libraries."""

import json
import random
import subprocess

import pytest

from keras_bert.text.tokenizer import BertTokenizer, tokenize
from keras_bert.text.vocabulary import Vocabulary
from tests.text.peer_tokenizers import (
    SPECIAL,
    TOKENS,
    differing,
    peer_ids,
    random_texts,
    real_texts,
)

MODELS = [f"google-bert/bert-base-{name}" for name in ("uncased", "cased", "multilingual-cased")]
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# Prints ids and offsets, and saves the tokenizer again in the layout of that `transformers`.
TRANSFORMERS = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1], split_special_tokens=True)
found = tokenizer(json.load(sys.stdin), add_special_tokens=False, return_offsets_mapping=True)
tokenizer.save_pretrained(sys.argv[2])
print(json.dumps([found["input_ids"], found["offset_mapping"]]))
"""


def assert_same_ids(tokenizer, texts):
    pytest.importorskip("tokenizers", minversion="1.0")  # Earlier ones know less Unicode.
    expected = peer_ids(tokenizer.vocabulary, texts)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)
    assert not differing(texts, tokenize(tokenizer, texts).ids.to_list(), expected)


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize("model", MODELS)
def test_real_and_random_texts_give_the_ids_of_tokenizers(real_data, model):
    tokenizer = BertTokenizer.from_pretrained(model)
    rng = random.Random(0)
    pools = [CHARACTERS, CHARACTERS[:0x3100], CHARACTERS[:0x500], " ", "abcde"]
    noise = ["".join(rng.choice(rng.choice(pools)) for _ in range(20)) for _ in range(10_000)]
    assert_same_ids(tokenizer, [*real_texts(real_data), *noise])


@pytest.mark.slow
@pytest.mark.parametrize("lowercase", [True, False])
def test_every_code_point_gives_the_ids_of_tokenizers(lowercase):
    """Each character in use has tokens of its own, so that no wrong mapping hides in [UNK]."""
    alphabet = CHARACTERS[0x21 : 0x20000 - 0x800]
    tokens = (*SPECIAL, *alphabet, *(f"##{character}" for character in alphabet))
    texts = [
        "\n".join(f"a{character}a" for character in CHARACTERS[start : start + 16])
        for start in range(0, len(CHARACTERS), 16)
    ]
    assert_same_ids(BertTokenizer(Vocabulary(tokens, lowercase, lowercase)), texts)


@pytest.mark.peer
@pytest.mark.parametrize("lowercase", [True, False])
def test_transformers_opens_our_files_and_gives_our_ids_and_offsets(
    peer_python, tmp_path, lowercase
):
    vocabulary = Vocabulary(tuple(TOKENS), lowercase, lowercase).with_words(["[a b]", "Zé", "e-1"])
    tokenizer = BertTokenizer(vocabulary)
    tokenizer.save_pretrained(tmp_path / "ours")
    texts = [*random_texts(seed=3, count=3000), "Zé Zéa ae-1"]
    command = [peer_python, "-c", TRANSFORMERS, tmp_path / "ours", tmp_path / "theirs"]
    output = subprocess.check_output(command, input=json.dumps(texts), text=True)
    expected_ids, expected_spans = json.loads(output)

    ids, starts, ends = (part.to_list() for part in tokenizer.encode_with_offsets(texts))
    spans = [list(map(list, zip(*row, strict=True))) for row in zip(starts, ends, strict=True)]
    assert not differing(texts, ids, expected_ids)
    assert not differing(texts, spans, expected_spans)
    assert Vocabulary.from_folder(tmp_path / "theirs") == vocabulary
