"""A tagger learns, and is scored on, the entities that `predict` returns."""

import json
import random

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert.checkpoints.settings import Settings
from keras_bert.data.tables.sources import TableOptions
from keras_bert.data.tags import Sentence, entities, labels_of
from keras_bert.engines.engine import Engine
from keras_bert.pipelines.tagging import TaggingPipeline
from keras_bert.task_specs.spec import Dataset, LabelHints
from keras_bert.task_specs.tagging import TAGGING, tag
from keras_bert.text.vocabulary import Vocabulary
from tests import support
from tests.evaluation.test_entities import entity_metrics
from tests.pipelines.test_pipelines import scripted, tagger
from tests.text import small_tokenizers


def scores(pipeline, sentences):
    return Dataset(pipeline.settings, sentences).evaluate(pipeline).to_dict()


def sentence(text, tags):
    return Sentence(tuple(text.split(" ")), tuple(tags.split()), 1)


@pytest.mark.parametrize(
    ("tags", "added"),
    [("O B-X", "I-X"), ("O S-X", "B-X E-X I-X"), ("O X-B", "X-I"), ("N NUM", "##NUM")],
)
def test_a_word_of_several_parts_adds_the_labels_that_they_need(tags, added):
    assert set(labels_of([sentence("paid $5.20", tags)])) == {*tags.split(), *added.split()}
    assert set(labels_of([sentence("paid. 520", tags)])) <= {*tags.split(), "##N"}


def test_numbered_tags_are_in_the_order_of_their_values():
    assert labels_of([sentence("a b c", "10 2 0")]) == ("0", "2", "10")


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["wordpiece", *small_tokenizers.KINDS])
@pytest.mark.parametrize("unit", ["part", "word"])
def test_a_model_that_learnt_its_targets_serves_the_gold_entities(kind, unit, tmp_path):
    vocabulary = Vocabulary.from_tokens(support.TOKENS)
    if kind != "wordpiece":
        small_tokenizers.write(kind, tmp_path)
        vocabulary = keras_bert.BertTokenizer.from_pretrained(tmp_path).vocabulary
    sentences = [
        sentence("it was $5.20 in New Rome. film 你好 a-b", "O O S-N O B-L E-L O S-L S-N"),
        sentence("the film is in " * 9 + "Paris", "O " * 36 + "S-L"),
    ]
    labels = labels_of(sentences)
    settings = Settings(task="tagging", labels=labels, max_seq_length=16, tag_unit=unit)
    pipeline = TaggingPipeline(vocabulary, settings, Engine())
    [(inputs, targets)] = TAGGING.training_chunks(pipeline, sentences, None)

    def by_heart(served):
        assert (served["token_ids"].numpy() == inputs["token_ids"].numpy()).all()
        logits = np.eye(len(labels))[targets["labels"]] * targets["weights"][..., None]
        return {"logits": tf.constant(30 * logits, tf.float32)}

    pipeline.compute = by_heart
    results = pipeline.predict([one.text for one in sentences])
    assert [[x["text"] for x in result["entities"]] for result in results] == [
        ["$5.20", "New Rome.", "你好", "a-b"],
        ["Paris"],
    ]
    metrics = scores(pipeline, sentences)
    assert (metrics["eval_f1"], metrics["eval_accuracy"]) == (1, 1)
    assert metrics["eval_loss"] < 1e-6


def test_an_entity_of_which_only_the_first_part_is_served_is_a_miss():
    gold = [sentence("in paris?b a", "O B-X O"), sentence("\u200bparis\u200b a", "B-X O")]
    metrics = scores(tagger({"paris": "B-X"}), gold)
    assert (metrics["eval_precision"], metrics["eval_recall"]) == (1 / 2, 1 / 2)


def test_there_is_no_loss_without_a_tag_that_the_model_has():
    model = tagger({"paris": "B-X"})
    assert "eval_loss" not in scores(model, [sentence("in paris", "ADP NOUN")])
    assert "eval_loss" in scores(model, [sentence("in paris", "ADP B-X")])


def test_where_parts_are_words_the_scores_are_those_of_the_tags():
    rng, tags = random.Random(0), {"a": "B-X", "b": "I-X", "x": "I-Y", "it": "O"}
    texts = [rng.choices(list(tags), k=rng.randint(0, 30)) for _ in range(30)]
    predicted = [[tags[word] for word in words] for words in texts]
    gold = [[rng.choice([tag, tag, tag, "O", "B-Y"]) for tag in row] for row in predicted]
    sentences = [Sentence(tuple(x), tuple(y), 1) for x, y in zip(texts, gold, strict=True)]
    expected = entity_metrics(*(list(map(entities, side)) for side in (gold, predicted)))
    assert 0.2 < expected["eval_f1"] < 0.8
    pipeline = tagger({word: tag for word, tag in tags.items() if tag != "O"})
    assert expected.items() <= scores(pipeline, sentences).items()


def test_every_word_gets_a_tag_however_long_or_invisible():
    texts = [("a", "films", "x") * 100, ("\u200b", "x", "\u200b", "", "b", "\u200b"), ("\u200b",)]
    pipeline = tagger({"x": "B-X", "b": "I-X", "##s": "B-S"})
    assert [one.tags for one in tag(pipeline, [Sentence(x, None, 1) for x in texts])] == [
        ["O", "O", "B-X"] * 100,
        ["O", "B-X", "I-X", "I-X", "I-X", "O"],
        ["O"],
    ]


def test_spans_are_learnt_and_predictions_can_be_read_back(folders, tmp_path):
    rng, rows = random.Random(0), []
    for _ in range(100):
        name = rng.choice(["new.rome", "paris"])
        text = support.sentence(rng, f"“{name}”")
        rows.append({"text": text, "label": [[text.index(name), text.index("”"), "LOC"]]})
    metrics = keras_bert.tasks.tagging.run(
        **{f"{stage}_file": rows for stage in ("train", "eval", "predict")},
        init_checkpoint=folders(**support.NO_DROPOUT),
        output_dir=tmp_path,
        num_train_steps=60,
        learning_rate=1e-2,
    )
    assert metrics["eval_f1"] == 1
    path = tmp_path / "predictions.jsonl"
    written = map(json.loads, path.read_text().splitlines())
    assert [[[x["start"], x["end"], x["label"]] for x in row["entities"]] for row in written] == [
        row["label"] for row in rows
    ]
    assert keras_bert.load(tmp_path).evaluate(path)["eval_f1"] == 1


@pytest.mark.parametrize(
    ("unit", "expected"), [("word", ["new rome"]), ("spaced_part", ["new", "rome"])]
)
def test_io_tags_join_neighbours_except_in_release_1_1_s_models(unit, expected):
    logits = {"logits": lambda token: [1, 2 * (token in ("new", "rome"))]}
    pipeline = scripted("tagging", logits, labels=("O", "LOC"), tag_unit=unit)
    [result] = pipeline.predict(["in new rome"])
    assert [entity["text"] for entity in result["entities"]] == expected
    assert scores(pipeline, [sentence("in new rome", "O LOC LOC")])["eval_f1"] == 1


@pytest.mark.parametrize(
    ("start", "text", "unit"),
    [
        ({}, "in rome now", "word"),
        ({}, "in rome-based", "part"),
        ({}, "きのうローマにいた", "part"),
        ({"labels": ("O", "B-PER")}, "in rome now", "part"),
        ({"tag_unit": "spaced_part"}, "in rome now", "part"),
        ({"task": "fill_mask", "labels": ()}, "in rome now", "part"),
    ],
)
def test_fine_tuning_keeps_a_word_taggers_unit_where_the_data_allows(start, text, unit):
    hints = LabelHints(start=Settings(task="tagging", labels=("O", "B-LOC")).replace(**start))
    rows = [{"text": text, "spans": [[3, 7, "LOC"]]}]
    assert TAGGING.read_training(rows, TableOptions(), hints).settings.tag_unit == unit


def test_a_model_that_learnt_spaced_words_is_scored_on_them_under_the_same_key(caplog):
    rows, settings = [{"words": ["你", "好"], "tags": ["O", "B-X"]}], Settings(task="tagging")
    new = Dataset.read(rows, TableOptions(), settings.replace(tag_unit="part"))
    assert "spaces" not in caplog.text
    old = Dataset.read(rows, TableOptions(), settings.replace(tag_unit="spaced_part"))
    assert "with spaces between them" in caplog.text
    assert (new.rows[0].text, old.rows[0].text) == ("你好", "你 好")
    assert new.keys == old.keys


def test_a_tagger_trained_on_japanese_words_finds_names_in_unspaced_text(tmp_path):
    names, places = ["ケン", "ユカリ"], ["ナラ", "キョウト"]
    letters = sorted(set("".join([*names, *places, "がへいく"])))
    tokens = [*support.TOKENS[:5], *letters, *(f"##{x}" for x in letters)]
    model = support.tiny_model(vocab_size=len(tokens), **support.NO_DROPOUT)
    model.save_pretrained(tmp_path / "start", keras_bert.BertTokenizer(tokens, lowercase=False))
    tags = ["B-PER", "O", "B-LOC", "O", "O"]
    rows = [{"words": [a, "が", b, "へ", "いく"], "tags": tags} for a in names for b in places]
    keras_bert.tasks.tagging.run(
        train_file=rows * 8,
        init_checkpoint=tmp_path / "start",
        output_dir=tmp_path / "out",
        num_train_steps=40,
        learning_rate=1e-2,
    )
    keras_bert.export.to_tflite(tmp_path / "out", tmp_path / "out.tflite")
    for name in ("out", "out.tflite"):
        [result] = keras_bert.load(tmp_path / name).predict(["ユカリがナラへいく"])
        assert [entity["text"] for entity in result["entities"]] == ["ユカリ", "ナラ"]
