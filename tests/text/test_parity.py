"""Real vocabularies and real text, against Hugging Face's libraries."""

import json
import random
import re
import subprocess
from pathlib import Path

import huggingface_hub
import pytest

from keras_bert.text.subwords import Unigram
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary
from tests.text import small_tokenizers
from tests.text.peer_tokenizers import (
    SPECIAL,
    TOKENS,
    WITH_MARKERS,
    differing,
    ids_from_json,
    peer_ids,
    random_texts,
    random_texts_for_subwords,
    real_texts,
)

MODELS = [
    *(f"google-bert/bert-base-{name}" for name in ("uncased", "cased", "multilingual-cased")),
    "distilbert/distilbert-base-uncased",
    "sentence-transformers/all-mpnet-base-v2",
    "FacebookAI/roberta-base",
    "answerdotai/ModernBERT-base",
    "FacebookAI/xlm-roberta-base",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
]
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

# Prints ids and offsets, and saves the tokenizer again in the layout of that `transformers`.
TRANSFORMERS = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1], split_special_tokens=True)
found = tokenizer(json.load(sys.stdin), add_special_tokens=False, return_offsets_mapping=True)
tokenizer.save_pretrained(sys.argv[2])
print(json.dumps([found["input_ids"], found["offset_mapping"]]))
"""


def noise():
    rng = random.Random(0)
    pools = [CHARACTERS, CHARACTERS[:0x3100], CHARACTERS[:0x500], " ", "abcde"]
    return ["".join(rng.choice(rng.choice(pools)) for _ in range(20)) for _ in range(10_000)]


def with_spans(tokenizer, texts):
    """Each text's ids, and its offsets as lists of two."""
    ids, starts, ends = (part.to_list() for part in tokenizer.encode_with_offsets(texts))
    return ids, [list(map(list, zip(*row, strict=True))) for row in zip(starts, ends, strict=True)]


def ask_peer(peer_python, code, texts, *arguments):
    command = [peer_python, "-c", code, *arguments]
    return json.loads(subprocess.check_output(command, input=json.dumps(texts), text=True))


@pytest.mark.hub
@pytest.mark.real_data
@pytest.mark.parametrize("model", MODELS)
def test_real_and_random_texts_give_the_ids_of_tokenizers(real_data, model):
    path = huggingface_hub.hf_hub_download(model, "tokenizer.json")
    backend = json.loads(Path(path).read_text("utf-8")) | {"truncation": None, "padding": None}
    tokenizer, texts = BertTokenizer.from_pretrained(model), [*real_texts(real_data), *noise()]
    expected = ids_from_json(json.dumps(backend), texts)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)


# Prints ids and offsets. Version 1.0 has no offsets, so this is for the 0.23 of `transformers`.
OFFSETS = """
import json, sys, tokenizers
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[1])
tokenizer.no_truncation(), tokenizer.no_padding()
found = tokenizer.encode_batch(json.load(sys.stdin), add_special_tokens=False)
print(json.dumps([[row.ids for row in found], [row.offsets for row in found]]))
"""
# What SentencePiece's table drops. After one of them, `tokenizers` may shift its offsets.
CONTROLS = dict.fromkeys([*range(1, 9), 0xB, *range(0xE, 0x20), 0x7F, 0x8F, 0x9F])


@pytest.mark.hub
@pytest.mark.peer
@pytest.mark.real_data
@pytest.mark.parametrize("model", MODELS)
def test_real_and_random_texts_give_the_offsets_of_tokenizers(real_data, peer_python, model):
    tokenizer, real = BertTokenizer.from_pretrained(model), real_texts(real_data)
    dropped = CONTROLS if isinstance(tokenizer.vocabulary.subwords, Unigram) else {}
    # Stripping accents sorts this mark before others, and `tokenizers` then swaps their offsets.
    dropped = {0x1BF3: None} if tokenizer.vocabulary.strip_accents else dropped
    texts = [*real, *(text.translate(dropped) for text in noise())]
    path = huggingface_hub.hf_hub_download(model, "tokenizer.json")
    ours = list(zip(*with_spans(tokenizer, texts), strict=True))
    theirs = list(zip(*ask_peer(peer_python, OFFSETS, texts, path), strict=True))
    # In random texts, its older Unicode tables give a few other ids than version 1.0 does.
    rows = [row for row in range(len(texts)) if row < len(real) or ours[row][0] == theirs[row][0]]
    assert len(texts) - len(rows) < 150
    assert not differing(*([values[row] for row in rows] for values in (texts, ours, theirs)))


@pytest.mark.hub
@pytest.mark.peer
@pytest.mark.real_data
def test_albert_differs_from_transformers_only_in_ties_and_in_the_span_of_a_quote(
    real_data, peer_python, tmp_path
):
    model = "albert/albert-base-v2"
    tokenizer, texts = BertTokenizer.from_pretrained(model), real_texts(real_data)[::20]
    scores, ties = tokenizer.vocabulary.subwords.scores, 0
    theirs = ask_peer(peer_python, TRANSFORMERS, texts, model, tmp_path)
    for text, ids, spans, *expected in zip(
        texts, *with_spans(tokenizer, texts), *theirs, strict=True
    ):
        if ids != expected[0]:
            ties += 1
            total = sum(scores[index] for index in expected[0])
            assert sum(scores[index] for index in ids) == pytest.approx(total, abs=1e-4), text
        elif "``" not in text and "''" not in text:
            assert spans == expected[1], text
    assert ties < len(texts) / 200


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["modernbert", "xlm-roberta", "albert"])
def test_every_code_point_is_normalised_and_split_as_by_tokenizers(kind):
    """Over bytes, no character is unknown. Merges with a first byte show where words end."""
    backend = json.loads(small_tokenizers.contents("roberta")["tokenizer.json"])
    backend["normalizer"] = json.loads(small_tokenizers.contents(kind)["tokenizer.json"])[
        "normalizer"
    ]
    model = backend["model"]
    model["merges"] = [[head, chr(byte)] for head in "a1!" for byte in range(0xC2, 0xF5)]
    for pair in model["merges"]:
        model["vocab"].setdefault("".join(pair), len(model["vocab"]))
    content = json.dumps(backend)
    tokenizer = BertTokenizer(Vocabulary.from_files({"tokenizer.json": content.encode()}))
    in_use = [c for c in CHARACTERS if not "\U00034000" <= c < "\U000e0000" and c < "\U000e1000"]
    texts = [f"a{c} 1{c} !{c}\u0301 ª\u0301{c}\u0334" for c in in_use]
    assert not differing(texts, tokenizer.encode(texts).to_list(), ids_from_json(content, texts))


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
    tokenizer = BertTokenizer(Vocabulary(tokens, lowercase, lowercase))
    expected = peer_ids(tokenizer.vocabulary, texts)
    assert not differing(texts, tokenizer.encode(texts).to_list(), expected)
    assert not differing(texts, tokenizer.tokenize(texts).ids.to_list(), expected)


@pytest.mark.peer
@pytest.mark.parametrize("lowercase", [True, False])
def test_transformers_opens_our_files_and_gives_our_ids_and_offsets(
    peer_python, tmp_path, lowercase
):
    vocabulary = Vocabulary(tuple(TOKENS), lowercase, lowercase).with_words(["[a b]", "Zé", "e-1"])
    tokenizer = BertTokenizer(vocabulary)
    tokenizer.save_pretrained(tmp_path / "ours")
    texts = [*random_texts(seed=3, count=3000), "Zé Zéa ae-1"]
    folders = tmp_path / "ours", tmp_path / "theirs"
    expected_ids, expected_spans = ask_peer(peer_python, TRANSFORMERS, texts, *folders)

    ids, spans = with_spans(tokenizer, texts)
    assert not differing(texts, ids, expected_ids)
    assert not differing(texts, spans, expected_spans)
    assert Vocabulary.from_folder(tmp_path / "theirs") == vocabulary


# For each folder and each model type beside it, prints ids, offsets, and a pair's inputs.
BESIDE_EACH_MODEL_TYPE = """
import json, pathlib, sys, transformers
texts, results = json.load(sys.stdin), {}
for folder in pathlib.Path(sys.argv[1]).iterdir():
    for model_type in "bert distilbert roberta xlm-roberta camembert mpnet modernbert".split() + [
        "albert", "deberta-v2", "electra"
    ]:
        (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        found = tokenizer(texts, add_special_tokens=False, return_offsets_mapping=True)
        pair = tokenizer("a film", "good", return_token_type_ids=True)
        results.setdefault(folder.name, []).append(
            [found["input_ids"], found["offset_mapping"], pair["input_ids"], pair["token_type_ids"]]
        )
    tokenizer.save_pretrained(folder / "again")
print(json.dumps(results))
"""


@pytest.mark.peer
def test_transformers_opens_every_kind_beside_any_model_type(peer_python, tmp_path):
    names = [*small_tokenizers.KINDS, *small_tokenizers.VARIANTS]
    vocabularies = {name: Vocabulary.from_files(small_tokenizers.variant(name)) for name in names}
    vocabularies["markers"] = WITH_MARKERS
    tokenizers = {name: BertTokenizer(vocabulary) for name, vocabulary in vocabularies.items()}
    for name, tokenizer in tokenizers.items():
        tokenizer.save_pretrained(tmp_path / name)
    texts = [text.translate(CONTROLS) for text in random_texts_for_subwords(seed=5, count=1000)]
    # These are newer than its Unicode, and it gives a pair of quotes the span of the second.
    texts = [text for text in texts if not re.search("\U0001611e|\U0001e030|``|''", text)]
    results = ask_peer(peer_python, BESIDE_EACH_MODEL_TYPE, texts, tmp_path)

    for name, tokenizer in tokenizers.items():
        ids, spans = with_spans(tokenizer, texts)
        pair = tokenizer("a film", "good")
        for expected_ids, expected_spans, *expected_pair in results[name]:
            assert not differing(texts, ids, expected_ids), name
            # Under Unigram, it gives each byte the span of a whole run of unknown characters.
            if name != "unigram, byte fallback":
                assert not differing(texts, spans, expected_spans), name
            assert [list(pair[key][0]) for key in ("token_ids", "segment_ids")] == expected_pair
        assert Vocabulary.from_folder(tmp_path / name / "again") == tokenizer.vocabulary, name
