"""A tagger is read in the units that it was labelled on, by the pipeline and by `lite` alike."""

import json
import random
import shutil
import tarfile

import keras
import pytest

import keras_bert
from keras_bert import lite
from keras_bert.checkpoints.settings import Settings
from keras_bert.lite.tasks import Tagger
from keras_bert.lite.tokenizer import Tokenizer
from keras_bert.pipelines.tagging import TaggingPipeline
from keras_bert.text.for_apps import files_for_apps
from tests import support
from tests.text import small_tokenizers

LETTERS = "abdefhiklmnoprstuvxyz0125éトムは"
TOKENS = [*support.TOKENS[:5], *LETTERS, *(f"##{x}" for x in LETTERS), *".,-&'’/:北京"]


def units(tokenizer, unit, texts):
    """Returns the texts of each text's units, after checking that `lite` finds the same."""
    settings = Settings(task="tagging", labels=("O",), tag_unit=unit)
    pipeline = TaggingPipeline(tokenizer.vocabulary, settings, None)
    parts = pipeline.prepare(pipeline.to_tensors(texts, None)).for_decoding
    cuts = [[] for _ in texts]
    for row, start, end in zip(
        *(parts[x].numpy() for x in ("rows", "starts", "ends")), strict=True
    ):
        cuts[row].append((start, end))

    small = Tokenizer(files_for_apps(tokenizer))
    tagger = Tagger(settings.to_dict() | {"max_seq_length": 512}, small, None)
    for text, expected in zip(texts, cuts, strict=True):
        spans = tagger._spans(text, small.encode(text))
        starts = [spans[first].start for first in tagger._first_pieces(text, spans)]
        assert starts == [start for start, _ in expected], text
        assert [x.end for x in spans[-1:]] == [end for _, end in expected[-1:]], text
    return [[text[a:b] for a, b in row] for text, row in zip(texts, cuts, strict=True)]


def test_initials_numbers_and_joined_letters_are_one_word():
    expected = {
        "The U.N. met Jean-Luc Moré.": "The U.N. met Jean-Luc Moré .",
        "R. Okafor, AT&T and/or O'Neil": "R. Okafor , AT&T and/or O'Neil",
        "2. Maria 41.2, 1,500 or 2:05.1 in 12. So": "2. Maria 41.2 , 1,500 or 2:05.1 in 12 . So",
        "Maria's flat, 'Sam' and JO’S": "Maria 's flat , ' Sam ' and JO ’S",
        "U.S.-based Malcolm X.": "U.S.-based Malcolm X .",
        "a - b -x 北-京 \x01a-b": "a - b - x 北 - 京 a-b",
        "": "",
    }
    found = units(keras_bert.BertTokenizer(TOKENS), "word", list(expected))
    assert list(map(" ".join, found)) == list(expected.values())


@pytest.mark.parametrize(
    ("unit", "expected"),
    [("part", "U . N . ト ム は iPad は 北 京"), ("spaced_part", "U . N . トムはiPadは 北 京")],
)
def test_only_new_taggers_cut_unspaced_text_at_every_piece(unit, expected):
    assert units(keras_bert.BertTokenizer(TOKENS), unit, ["U.N. トムはiPadは北京"]) == [
        expected.split()
    ]


@pytest.mark.parametrize("unit", ["word", "part"])
@pytest.mark.parametrize("kind", ["wordpiece", *small_tokenizers.KINDS])
@pytest.mark.slow
def test_the_graph_and_lite_agree_on_random_texts(kind, unit, tmp_path):
    tokenizer = keras_bert.BertTokenizer(TOKENS)
    if kind != "wordpiece":
        tokenizer = keras_bert.BertTokenizer.from_pretrained(small_tokenizers.write(kind, tmp_path))
    rng, items = random.Random(0), [*"  ..-&'’,\nsa12Uéトム你ก😀\u0301\u0941", "Paris", "film"]
    texts = ["".join(rng.choices(items, k=rng.randint(0, 12))) for _ in range(300)]
    assert sum(map(len, units(tokenizer, unit, texts))) > len(texts)


def test_a_tagger_always_stores_its_unit_so_older_releases_refuse_it():
    stored = Settings(task="tagging").to_dict()
    assert (stored["format_version"], stored["tag_unit"]) == (3, "word")
    assert Settings(task="classification").to_dict()["format_version"] == 1
    with pytest.raises(keras_bert.InputError, match="tag_unit 'words'"):
        Settings.from_dict(stored | {"tag_unit": "words"}, "config.json")


def test_release_1_0_s_taggers_are_read_by_words(tmp_path):
    with tarfile.open(support.ROOT / "tests/released/1.0/samples.tar.xz") as archive:
        members = [x for x in archive if x.name.startswith("tasks/tagging")]
        archive.extractall(tmp_path, members)
    folder = tmp_path / "tasks/tagging"
    for name in ("model", "model.keras", "saved_model", "model.tflite"):
        assert keras_bert.load(folder / name).settings.tag_unit == "word", name
    assert lite.load(folder / "model.tflite")._settings["tag_unit"] == "word"


@pytest.mark.parametrize(
    ("identity", "unit"),
    [
        (None, "spaced_part"),
        ({"task": "tagging", "way of labelling": "every part of a word"}, "spaced_part"),
        ({"command": "train"}, "spaced_part"),
        ({"task": "tagging"}, "word"),  # Release 1.0 began it, and 1.1 finished it.
    ],
)
def test_a_folder_that_release_1_1_wrote_keeps_its_unit(identity, unit, folders, tmp_path):
    config = shutil.copytree(folders("tagging"), tmp_path / "model") / "config.json"
    stored = json.loads(config.read_text())
    del stored["keras_bert"]["tag_unit"]
    stored["keras_bert"]["format_version"] = 1
    config.write_text(json.dumps(stored))
    if identity:
        (config.parent / "run.json").write_text(json.dumps({"identity": identity}))
    model = keras_bert.BertTagger.from_pretrained(config.parent)
    model.save(tmp_path / "again.keras")
    assert keras.saving.load_model(tmp_path / "again.keras").settings.tag_unit == unit


@pytest.mark.hub
def test_a_published_tagger_returns_whole_names():
    expected = {
        "The U.N. thanked Jean-Luc Moreau.": ["U.N.", "Jean-Luc Moreau"],
        "1. J. Mbeki of AT&T saw O'Brien's team.": ["J. Mbeki", "AT&T", "O'Brien"],
        "Boutros Boutros-Ghali flew to Lagos, Nigeria.": [
            "Boutros Boutros-Ghali",
            "Lagos",
            "Nigeria",
        ],
    }
    results = keras_bert.load("dslim/bert-base-NER").predict(list(expected))
    assert [[x["text"] for x in result["entities"]] for result in results] == [*expected.values()]


def test_a_part_keeps_the_marks_that_the_tokenizer_strips():
    texts = ["paris\u0301 a\u0323\u0302", "\u0301मधु", "\u0301a"]
    found = units(keras_bert.BertTokenizer(TOKENS), "part", texts)
    assert found == [["paris\u0301", "a\u0323\u0302"], ["मधु"], ["a"]]
