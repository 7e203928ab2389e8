"""`train` on texts whose words mean nothing to the encoder."""

import json
import random

import keras
import numpy as np
import pytest

import keras_bert
from keras_bert import InputError
from keras_bert.checkpoints.checkpoint import BAG_OF_WORDS
from keras_bert.checkpoints.formats import read_checkpoint
from keras_bert.export import to_saved_model, to_tflite
from keras_bert.layers.heads import BagOfWordsHead
from tests import support

TOPICS = {"praise": support.GOOD, "blame": support.BAD, "place": support.CITIES}


def rows(count, topics=tuple(TOPICS), seed=0):
    rng = random.Random(seed)
    return [
        {"text": support.sentence(rng, rng.choice(TOPICS[x]), 6), "label": x}
        for x in topics * count
    ]


@pytest.fixture(scope="module")
def quick(folders):
    """Four dimensions can't keep the words apart."""
    return {"init_checkpoint": folders(hidden_size=4, num_attention_heads=1), "effort": "quick"}


@pytest.fixture(scope="module")
def trained(quick, tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    return folder, keras_bert.train(rows(50), folder, **quick)


def test_the_head_is_a_linear_model_of_tf_idf():
    head = BagOfWordsHead(4, 1)
    head.set_weights([np.array([[9.0], [1], [10], [100]]), np.array([[9.0], [1], [2], [3]])])
    logits = head(np.array([[1, 2, 2, 0], [3, 0, 0, 3]]), np.array([[1, 1, 1, 0], [1, 0, 0, 0]]))
    expected = [[(1 + 10 * 2**0.5) / (1 + 2 * 2) ** 0.5], [100 / 3**0.5]]
    np.testing.assert_allclose(logits, expected, rtol=1e-6)


def test_a_model_is_no_worse_than_counting_words(trained, quick, tmp_path):
    model, test = trained[1], rows(100, seed=1)
    best = max(x["score"] for x in model.report["baselines"].values())
    assert model.report["eval_accuracy"] >= best - 0.01 > 0.9
    assert model.evaluate(test)["eval_accuracy"] > 0.95
    alone = keras_bert.train(rows(50), tmp_path, bag_of_words=False, **quick)
    assert alone.evaluate(test)["eval_accuracy"] < 0.8
    assert not read_checkpoint(tmp_path).tensors.keys() & {*BAG_OF_WORDS}


def test_words_that_say_nothing_are_left_out(quick, tmp_path):
    table = rows(100)
    labels = random.Random(1).sample([row["label"] for row in table], len(table))
    table = [row | {"label": label} for row, label in zip(table, labels, strict=True)]
    assert not keras_bert.train(table, tmp_path, **quick).settings.bag_of_words


def test_sentence_transformers_is_told_of_a_module_that_it_lacks(trained):
    modules = json.loads((trained[0] / "modules.json").read_text())
    assert modules[-1]["type"].endswith("KerasBertBagOfWords")


@pytest.mark.parametrize("name", ["model.tflite", pytest.param("served", marks=pytest.mark.slow)])
def test_an_export_keeps_the_words(trained, name, tmp_path):
    (folder, model), output = trained, tmp_path / name
    if name == "served":
        to_saved_model(folder, output)
    else:
        to_tflite(folder, output, quantize="int8", trim_vocabulary_to=rows(10), trim_margin=0)
    texts = [row["text"] for row in rows(10)]
    wanted, answered = (x.predict(texts) for x in (model, keras_bert.load(output)))
    for first, second in zip(wanted, answered, strict=True):
        assert second["scores"] == pytest.approx(first["scores"], abs=0.03)


def test_a_keras_file_and_reordered_labels_keep_the_words(trained, tmp_path):
    folder, pipeline = trained
    inputs = pipeline.tokenizer([row["text"] for row in rows(2)])
    logits = pipeline.model(inputs).numpy()
    pipeline.model.save(tmp_path / "model.keras")
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "model.keras")(inputs), logits)
    turned = keras_bert.BertClassifier.from_pretrained(folder, labels=pipeline.labels[::-1])
    np.testing.assert_allclose(turned(inputs), logits[:, ::-1], atol=1e-5)


@pytest.mark.parametrize("topics", [("praise", "blame"), ("blame",)])
def test_retraining_on_some_labels_keeps_the_others_words(trained, topics, tmp_path):
    more = rows(15, topics, seed=2) + [{"text": "the the the", "label": "other"}] * 2
    model = keras_bert.train(more, tmp_path, init_checkpoint=trained[0], effort="quick")
    assert model.evaluate(rows(30, topics, seed=1))["eval_accuracy"] > 0.9
    assert model.predict(["the the the"])[0]["label"] == "other"


def test_numbers_and_label_sets_use_the_words(quick, tmp_path):
    worth = {"praise": 300.5, "blame": 100.5, "place": 200.5}
    numbers = [x | {"label": worth[x["label"]] + i / 50} for i, x in enumerate(rows(50))]
    model = keras_bert.train(numbers, tmp_path / "numbers", **quick)
    test = rows(20, seed=1)
    scores = [x["score"] for x in model.predict([row["text"] for row in test])]
    assert np.mean(np.abs(np.subtract(scores, [worth[row["label"]] for row in test]))) < 25

    def sets(table):
        return [x | {"label": [x["label"], "mood"][: 1 + (x["label"] != "place")]} for x in table]

    model = keras_bert.train(sets(rows(50)), tmp_path / "sets", **quick)
    assert model.evaluate(sets(test))["eval_f1"] > 0.9


def test_pairs_have_no_bag_of_words(quick, tmp_path):
    table = [row | {"text_pair": "the film"} for row in rows(10)]
    with pytest.raises(InputError, match="--bag_of_words has no effect"):
        keras_bert.train(table, tmp_path, bag_of_words=True, **quick)
