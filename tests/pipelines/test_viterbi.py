"""Constrained decoding and calibrated scores, in the graph, in a SavedModel and in `lite`."""

import itertools
import re

import numpy as np
import pytest
import tensorflow as tf

import keras_bert
from keras_bert import lite
from keras_bert.data.tables.sources import TableOptions, as_source
from keras_bert.lite import entities
from keras_bert.lite.tags import split_tags
from keras_bert.pipelines.viterbi import viterbi
from keras_bert.task_specs.spec import LabelHints
from keras_bert.task_specs.tagging import TAGGING
from tests import support

# Each scheme's labels, and the sequences that it allows.
SCHEMES = {
    "O B-X I-X B-Y I-Y": r"(O|B-X(I-X)*|B-Y(I-Y)*)*",
    "O B-X I-X E-X S-X": r"(O|S-X|B-X(I-X)*E-X)*",
    "O X-B X-I Y-I": r"(O|X-B(X-I)*|Y-I)*",
}
OF_SCORES = {"score_calibration": (0.7, 0.4), "confidence_threshold": 0.45}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_decoding_finds_the_best_of_all_allowed_sequences(scheme):
    labels, rng = scheme.split(), np.random.default_rng(0)
    texts = [rng.normal(size=(n, len(labels))).astype("f") for n in [0, *range(5), 3, 0, 1] * 4]

    def best(logits):
        paths = itertools.product(range(len(labels)), repeat=len(logits))
        allowed = (x for x in paths if re.fullmatch(SCHEMES[scheme], "".join(labels[i] for i in x)))
        return list(max(allowed, key=lambda x: sum(logits[range(len(x)), list(x)])))

    expected, transitions = list(map(best, texts)), entities.transition_scores(split_tags(labels))
    assert expected != [x.argmax(axis=1).tolist() for x in texts]
    assert [entities.viterbi(x, transitions).tolist() for x in texts] == expected
    specs = tf.TensorSpec([None, None]), tf.TensorSpec([None], tf.int64)
    graph = tf.function(lambda *x: viterbi(*x, transitions), input_signature=specs, autograph=False)
    rows = np.repeat(range(len(texts)), list(map(len, texts)))
    assert graph(np.concatenate(texts), rows).numpy().tolist() == sum(expected, [])  # noqa: RUF017
    assert graph(texts[0], rows[:0]).shape == [0]


@pytest.mark.parametrize(("cost", "expected"), [(None, ["New", "Rome"]), (1.0, ["New Rome"])])
def test_a_cost_for_each_entity_keeps_a_name_whole(cost, expected):
    settings = {"labels": ["O", "B-X", "I-X"], "tag_unit": "part", "entity_cost": cost}
    logits = np.array([[0, 5, 0], [0, 3, 2.5]], "f")
    found = entities.Decoder(settings).entities("New Rome", [0, 4], [3, 8], logits)
    assert [x["text"] for x in found] == expected


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-X I-X O B-X", "viterbi"),
        ("I-X B-X O I-X", "greedy"),  # In IOB1, an entity starts with I.
        ("X X O Y", "greedy"),
        ("N V N V", "greedy"),
    ],
)
def test_only_tags_that_keep_to_rules_are_decoded_by_them(tags, expected):
    rows = as_source([{"tokens": list("abcd"), "tags": tags.split()}] * 3)
    data = TAGGING.read_training(rows, TableOptions(), LabelHints())
    assert data.settings.tag_decoding == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "changes"),
    [
        (
            "tagging",
            {"tag_decoding": "viterbi", "recall_bias": 0.25, "entity_cost": 0.1, **OF_SCORES},
        ),
        pytest.param("question_answering", OF_SCORES, marks=pytest.mark.exhaustive),
    ],
)
def test_both_exports_decode_and_score_as_the_folder_does(task, changes, tmp_path):
    model = support.tiny_model(task)
    model.settings = model.settings.replace(max_seq_length=16, **changes)
    model.save_pretrained(tmp_path / "model", keras_bert.BertTokenizer(support.TOKENS))
    requests = support.requests(task)
    expected = keras_bert.load(tmp_path / "model").predict(*requests)
    assert "confident" in str(expected)
    keras_bert.export.to_tflite(tmp_path / "model", tmp_path / "model.tflite")
    support.assert_same_results(lite.load(tmp_path / "model.tflite").predict(*requests), expected)
    # An export checks that its own graph answers as the pipeline does.
    assert keras_bert.export.to_saved_model(tmp_path / "model", tmp_path / "1").agreement == 1
