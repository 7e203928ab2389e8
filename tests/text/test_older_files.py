"""Tokenizers without a `tokenizer.json`, and tokenizers that SentencePiece has really trained."""

import dataclasses
import functools
import io
import json
import random
import shutil
from pathlib import Path

import huggingface_hub
import pytest
import sentencepiece

from keras_bert.errors import InputError
from keras_bert.text.for_apps import files_for_apps
from keras_bert.text.tokenizer import BertTokenizer
from keras_bert.text.vocabulary import Vocabulary, has_vocabulary
from tests.text import small_tokenizers
from tests.text.peer_tokenizers import differing, ids_from_json, random_texts_for_subwords

_WORDS = [*small_tokenizers.WORDS, "2010,", "2011,", "café", "ﬁlm", "你好", "(a)", "x<4>"]
_RANDOM = random.Random(0)
CORPUS = [" ".join(_RANDOM.choices(_WORDS, k=8)) for _ in range(300)]
TEXTS = [*CORPUS[:30], "", "  Paris  in\t2010, ", "Жук 😀 filmly", "<s> [CLS] <0x41>"]

# How each family's authors trained theirs, and the file's name.
LAYOUTS = {
    "XLMRoberta": ("sentencepiece.bpe.model", {}),
    "Camembert": ("sentencepiece.bpe.model", {}),
    "Albert": (
        "spiece.model",
        {"pad_id": 0, "unk_id": 1, "bos_id": -1, "eos_id": -1, "split_by_unicode_script": False}
        | {"control_symbols": "[CLS],[SEP],[MASK]", "user_defined_symbols": "(,)"}
        | {"split_by_number": False},
    ),
    "DebertaV2": (
        "spm.model",
        {"pad_id": 0, "bos_id": 1, "eos_id": 2, "unk_id": 3, "byte_fallback": True}
        | {"pad_piece": "[PAD]", "bos_piece": "[CLS]", "eos_piece": "[SEP]", "unk_piece": "[UNK]"},
    ),
}


def train(corpus=CORPUS, vocab_size=400, **options):
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(corpus),
        model_writer=model,
        vocab_size=vocab_size,
        hard_vocab_limit=False,
        num_threads=1,
        minloglevel=2,
        **options,
    )
    return model.getvalue()


@functools.cache
def trained(family):
    return train(map(str.lower, CORPUS) if family == "Albert" else CORPUS, **LAYOUTS[family][1])


def of_class(family, stored):
    config = json.dumps({"tokenizer_class": f"{family}Tokenizer"}).encode()
    return Vocabulary.from_files(stored | {"tokenizer_config.json": config})


def lite_ids(vocabulary, texts):
    content = files_for_apps(BertTokenizer(vocabulary))["tokenizer.json"]
    return ids_from_json(content.decode(), texts)


@pytest.mark.parametrize(
    ("family", "shift", "special_ids"),
    [  # Of the padding, the unknown token, [CLS] and [SEP], in the published models.
        ("XLMRoberta", 1, (1, 3, 0, 2)),
        ("Camembert", 4, (1, 3, 5, 6)),
        ("Albert", 0, (0, 1, 2, 3)),
        ("DebertaV2", 0, (0, 3, 1, 2)),
    ],
)
def test_a_sentencepiece_model_gets_its_familys_ids(family, shift, special_ids):
    peer = sentencepiece.SentencePieceProcessor(model_proto=trained(family))
    vocabulary = of_class(family, {LAYOUTS[family][0]: trained(family)})
    assert vocabulary.special_ids[:4] == special_ids
    assert vocabulary.mask_id == (4 if family == "Albert" else len(peer) + shift)
    assert Vocabulary.from_files(vocabulary.to_files()) == vocabulary
    texts = [text.lower().replace(",", "").replace("é", "e") for text in CORPUS[:30]]
    expected = [[index + shift for index in row] for row in peer.encode(texts)]
    assert lite_ids(vocabulary, texts) == expected


@pytest.mark.parametrize("family", ["XLMRoberta", "Albert", "DebertaV2"])
def test_a_presets_model_gives_the_pieces_of_sentencepiece(family):
    peer = sentencepiece.SentencePieceProcessor(model_proto=trained(family))
    vocabulary = of_class(family, {"vocabulary.spm": trained(family)})
    expected = [[vocabulary.ids[peer.id_to_piece(x)] for x in row] for row in peer.encode(TEXTS)]
    assert not differing(TEXTS, BertTokenizer(vocabulary).encode(TEXTS).to_list(), expected)
    assert not differing(TEXTS, lite_ids(vocabulary, TEXTS), expected)
    assert Vocabulary.from_files(vocabulary.to_files()) == vocabulary


def test_alberts_comma_is_split_off_a_number_and_its_preset_can_be_lower_cased():
    vocabulary = of_class("Albert", {"spiece.model": trained("Albert")})
    assert "▁2010," in vocabulary.ids
    assert lite_ids(vocabulary, ["2010,"])[0][-1] == vocabulary.ids[","]
    preset = of_class("Albert", {"vocabulary.spm": trained("Albert")})
    assert lite_ids(preset.with_casing(True), ["PARIS"]) == lite_ids(preset, ["paris"])


def test_under_transformers_debertas_unknown_character_is_not_spelt_in_bytes():
    vocabulary = of_class("DebertaV2", {"spm.model": trained("DebertaV2")})
    assert lite_ids(vocabulary, ["Ж"]) == [[vocabulary.ids["▁"], vocabulary.unk_id]]


def test_a_cut_or_foreign_sentencepiece_model_is_refused():
    whole = trained("XLMRoberta")
    for content in [b"not a model", *(whole[:size] for size in range(60)), whole[:-1]]:
        with pytest.raises(InputError, match=r"spiece\.model is truncated, or is not a Sentence"):
            of_class("Albert", {"spiece.model": content})
    with pytest.raises(InputError, match="a SentencePiece model of the type BPE"):
        of_class("Albert", {"spiece.model": train(model_type="bpe")})
    with pytest.raises(InputError, match="add_dummy_prefix=False"):
        of_class("Albert", {"spiece.model": train(add_dummy_prefix=False)})
    with pytest.raises(InputError, match=r"no tokenizer\.json or vocab\.txt.*tokenizer_class"):
        Vocabulary.from_files({"spiece.model": whole})


def two_lists(header="#version: 0.2\n", newline="\n"):
    model = json.loads(small_tokenizers.contents("roberta")["tokenizer.json"])["model"]
    merges = header + "".join(f"{left} {right}\n" for left, right in model["merges"])
    content = merges.replace("\n", newline).encode()
    return {"vocab.json": json.dumps(model["vocab"]).encode(), "merges.txt": content}


@pytest.mark.parametrize("layout", [{}, {"header": ""}, {"newline": "\r\n"}])
def test_vocab_json_and_merges_txt_are_the_tokenizer_of_tokenizer_json(layout):
    expected = Vocabulary.from_files(small_tokenizers.contents("roberta"))
    assert of_class("Roberta", two_lists(**layout)) == expected


def test_a_cut_merges_txt_is_refused():
    stored = two_lists()
    whole = stored["merges.txt"]
    for size in (0, len(whole) // 2, whole.index(b"\n", len(whole) // 2) + 1, len(whole) - 2):
        with pytest.raises(InputError, match=r"merges\.txt.*Copy"):
            of_class("Roberta", stored | {"merges.txt": whole[:size]})
    with pytest.raises(InputError, match=r"no tokenizer\.json or vocab\.json with merges\.txt"):
        of_class("Roberta", {"vocab.json": stored["vocab.json"]})


def gemma_files(model):
    """Every way to split a piece in two is a merge, as in Gemma's `tokenizer.json`."""
    peer = sentencepiece.SentencePieceProcessor(model_proto=model)
    pieces = dict.fromkeys(map(peer.id_to_piece, range(3, len(peer))))
    halves = ([piece[:cut], piece[cut:]] for piece in pieces for cut in range(1, len(piece)))
    merges = [pair for pair in halves if pieces.keys() >= set(pair)]
    roles, steps = small_tokenizers.mmbert_steps(pieces, merges)
    config = {f"{role}_token": token for role, token in roles.items()}
    config["tokenizer_class"] = "PreTrainedTokenizerFast"
    stored = {"tokenizer.json": {"version": "1.0", **steps}, "tokenizer_config.json": config}
    return {name: json.dumps(content).encode() for name, content in stored.items()}


def test_a_trained_bpe_in_mmberts_layout_gives_the_ids_of_tokenizers():
    corpus = [*CORPUS, *random_texts_for_subwords(seed=7, count=300)]
    stored = gemma_files(train(corpus, 800, model_type="bpe", character_coverage=0.98))
    texts = [*CORPUS[:30], *random_texts_for_subwords(seed=8, count=1000)]
    ours = BertTokenizer(Vocabulary.from_files(stored)).encode(texts).to_list()
    assert not differing(texts, ours, ids_from_json(stored["tokenizer.json"].decode(), texts))


@pytest.mark.hub
@pytest.mark.parametrize(
    ("model", "names"),
    [
        ("FacebookAI/roberta-base", ["vocab.json", "merges.txt"]),
        ("FacebookAI/xlm-roberta-base", ["sentencepiece.bpe.model"]),
        ("albert/albert-base-v2", ["spiece.model"]),
    ],
)
def test_a_published_models_older_files_are_its_tokenizer_json(model, names, tmp_path):
    for name in ["config.json", *names]:
        shutil.copy(huggingface_hub.hf_hub_download(model, name), tmp_path / name)
    assert has_vocabulary(tmp_path)
    ours = Vocabulary.from_folder(tmp_path)
    shutil.copy(huggingface_hub.hf_hub_download(model, "tokenizer.json"), tmp_path)
    published = Vocabulary.from_folder(tmp_path)
    assert Path(published.source).name == "tokenizer.json"
    if hasattr(ours.subwords, "scores"):  # JSON has rounded the last digit of some.
        assert ours.subwords.scores == pytest.approx(published.subwords.scores, rel=1e-12)
        subwords = dataclasses.replace(ours.subwords, scores=published.subwords.scores)
        ours = dataclasses.replace(ours, subwords=subwords)
    assert ours == published
